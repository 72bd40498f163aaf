"""Running many pure calls on the cores, GPUs or cluster at hand."""

from covjax.execution.devices import configure
from covjax.execution.many import fit_in_parts, fit_many
from covjax.execution.predicting import predict_many
from covjax.execution.runner import Job, Runner, Worker, with_progress
from covjax.execution.sweep import Sweep

__all__ = [
    "Job",
    "Runner",
    "Sweep",
    "Worker",
    "configure",
    "fit_in_parts",
    "fit_many",
    "predict_many",
    "with_progress",
]
