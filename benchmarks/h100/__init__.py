"""The training programs, compiled for an NVIDIA H100 that need not be there."""
