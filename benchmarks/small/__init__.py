"""Very many small models in covjax, in JAX by hand, and in PyTorch."""
