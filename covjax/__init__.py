"""Train thousands of small epidemic models at once, and learn what they really show."""

import lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi is imported on first use, so that `covjax --help` need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
