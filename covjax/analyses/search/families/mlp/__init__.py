"""scikit-learn's `MLPRegressor` on the engine, and a user's own module trained in the same way."""

from typing import Any

from covjax.analyses.search.families.mlp.recipes import TRAINING, is_multiplied_out
from covjax.analyses.search.families.mlp.training import PerceptronTrainer, predict_network
from covjax.analyses.search.families.record import Family, Params, Setting, choice, is_count

MAX_LAYERS, MAX_WIDTH = 20, 2000


def _is_shape(value: Any) -> bool:
    return 1 <= len(value) <= MAX_LAYERS and all(is_count(width, MAX_WIDTH) for width in value)


def _unread(params: Params) -> set[str]:
    """Neither solver follows a schedule of rates, and L-BFGS takes neither a rate nor batches."""
    adam = params["solver"] == "adam"
    return {"learning_rate"} if adam else {"learning_rate", "learning_rate_init", "batch_size"}


def _module_program(params: Params) -> Params:
    """The settings that shape a compiled program. Penalties and rates are traced, and do not."""
    return {k: v for k, v in params.items() if k not in ("alpha", "learning_rate_init")}


def _mlp_program(params: Params) -> Params:
    """The activation is traced too, unless the layers are multiplied out."""
    return _module_program(params) | {"activation": is_multiplied_out(params)}


MLP_FAMILY = Family(
    name="mlp",
    rank=50,
    settings={
        "hidden_layer_sizes": Setting(
            (100,), _is_shape, f"a list of 1 to {MAX_LAYERS} widths, each from 1 to {MAX_WIDTH:,}"
        ),
        "activation": choice("relu", "identity", "logistic", "tanh"),
        **TRAINING,
    },
    trainer=lambda tasks, setup: PerceptronTrainer(tasks, setup._replace(module=None)),
    predict=lambda params, weights, inputs: predict_network({}, weights, inputs),
    unread=_unread,
    complexity=lambda one: (one["activation"] != "identity", sum(one["hidden_layer_sizes"])),
    program=_mlp_program,
)
MODULE_FAMILY = Family(
    name="module",
    rank=90,
    settings=TRAINING,
    trainer=PerceptronTrainer,
    predict=predict_network,
    unread=_unread,
    program=_module_program,
)
