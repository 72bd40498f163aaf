"""The papers: their settings as data, a source, and calls to the public analyses.

Each study is a package with `run(**options) -> record` and `report(record) -> Report`.
"""

import importlib
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, get_args, overload

from covjax.errors import InputError
from covjax.options import option

Study = Literal["germany", "toy", "vaccination", "china", "risk"]


if TYPE_CHECKING:
    from covjax.studies.china.study import ChinaStudy
    from covjax.studies.germany.study import GermanStudy
    from covjax.studies.risk import OwnRiskStudy, RiskStudy
    from covjax.studies.toy.study import Toy
    from covjax.studies.vaccination.records import Vaccination


@overload
def train(study: Literal["germany"], **options: Any) -> "GermanStudy": ...
@overload
def train(study: Literal["toy"], **options: Any) -> "Toy": ...
@overload
def train(study: Literal["vaccination"], **options: Any) -> "Vaccination": ...
@overload
def train(study: Literal["china"], **options: Any) -> "ChinaStudy": ...
@overload
def train(study: Literal["risk"], **options: Any) -> "RiskStudy | OwnRiskStudy": ...
def train(study: Study, **options: Any) -> Any:
    """Run a paper's study: its own protocol, and the sound one beside it. Nothing is written.

    Args:
        study: "germany", "toy", "vaccination", "china" or "risk".
        **options: those of the study's `run`, such as `covjax.studies.germany.run`. Every study
            takes `seed`, `runner` and `progress`.

    Returns:
        The study's record, with its tables and its `summary()`.

    Example:
        The German study needs no download.

        >>> study = train("germany", progress=True)  # doctest: +SKIP
        >>> study.write_report("runs/germany")  # doctest: +SKIP
    """
    return load_study(study, options).run(**options)


def load_study(study: str, options: Iterable[str]) -> ModuleType:
    """The study's package, if it takes all of `options`."""
    if study not in get_args(Study):
        raise InputError(f"There is no study {study!r}. Choose from {', '.join(get_args(Study))}.")
    module = importlib.import_module(f"covjax.studies.{study}")
    for keyword in options:
        if keyword not in inspect.signature(module.run).parameters:
            raise InputError(f"The {study} study does not take {option(keyword)}. Leave it out.")
    return module
