"""The same networks in covjax, PyTorch and Keras."""
