"""What Tab and Shift-Tab answer in a cell of PTX or CUDA C++. The cell need not parse."""
