"""Every work-around for XLA's compilers, each with what it gains. They only change rounding.

After upgrading JAX, `python -m benchmarks.tricks` measures those for a CPU by taking each out, and
`python -m benchmarks.h100` counts the kernels and bytes that those for a GPU save.
"""
