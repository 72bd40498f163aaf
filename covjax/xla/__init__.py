"""Every work-around for XLA's CPU compiler, each with what it gains. They only change rounding.

`python -m benchmarks.tricks` measures them by taking each out. Run it after upgrading JAX.
"""
