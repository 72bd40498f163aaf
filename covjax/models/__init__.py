"""Flax modules. Those in `covjax.saving.records` can be rebuilt from a saved model."""

from covjax.models.experts import Experts
from covjax.models.mlp import MLP
from covjax.models.sequence import CNN, GRU, LSTM, QuantileNetwork

__all__ = ["CNN", "GRU", "LSTM", "MLP", "Experts", "QuantileNetwork"]
