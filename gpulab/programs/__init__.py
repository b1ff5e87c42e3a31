"""Whole programs: a cell with `main()` is built by nvcc and run in a child process."""
