"""Says what is wrong in PTX, and what to write instead, from the table of forms and the declarations."""
