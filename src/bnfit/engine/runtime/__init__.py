"""How kernels are compiled and run."""
