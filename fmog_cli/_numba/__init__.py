"""The only code that touches the insides of numba and llvmlite."""
