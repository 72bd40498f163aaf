"""The papers: their settings as data, a source, and calls to the public analyses.

Each study is a package with `run(**options) -> record` and `report(record) -> Report`.
"""

import importlib
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Literal, get_args

from covjax.errors import InputError
from covjax.options import option

Study = Literal["germany", "toy", "vaccination", "china", "risk"]


def train(study: Study, **options: Any) -> Any:
    """Run a study and give its record. The options are those of the study's `run`."""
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
