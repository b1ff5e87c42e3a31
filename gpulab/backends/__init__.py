"""Where kernels run. Only this package imports CuPy or calls the driver."""
