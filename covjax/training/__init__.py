"""The one training engine: pure functions of arrays and pytrees."""

from covjax.training.fitting import fit
from covjax.training.hyper import Stages
from covjax.training.lbfgs import lbfgs
from covjax.training.loop import State, advance, finish, init
from covjax.training.network import Fit, Network, Status
from covjax.training.recipe import Recipe, Variant

__all__ = [
    "Fit",
    "Network",
    "Recipe",
    "Stages",
    "State",
    "Status",
    "Variant",
    "advance",
    "finish",
    "fit",
    "init",
    "lbfgs",
]
