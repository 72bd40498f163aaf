"""Made-up surveillance data, from pure JAX functions.

Every range in this package is a wide guess at what surveillance can look like. None was fitted.
"""

from covjax.simulation.surveillance import Surveillance, simulate

__all__ = ["Surveillance", "simulate"]
