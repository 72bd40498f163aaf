"""Every work-around for XLA's CPU compiler, each with what it gains. None changes a result.

`python -m benchmarks.tricks` measures them by taking each out. Run it after upgrading JAX.
"""
