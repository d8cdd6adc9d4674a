"""The benchmark of the operators other than TopK."""
