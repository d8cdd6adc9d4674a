"""What differs between NumPy, PyTorch, CuPy and JAX. kbest._frameworks picks among these files."""
