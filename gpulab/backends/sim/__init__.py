"""The simulator as a back end: its device, its loaded modules and its arrays."""
