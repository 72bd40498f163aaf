"""`covjax risk`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from covjax.cli.common import Run, command
from covjax.errors import InputError

if TYPE_CHECKING:
    from covjax.data import Table
    from covjax.reports import Report


@command
def risk(
    run: Run,
    file: Annotated[
        Path | None, typer.Argument(help="A row per person. Without it, you are asked.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="paper|RUN",
            help="The paper's score, or a risk study's folder. By default, a network trained on "
            "tests in Israel in 2020.",
        ),
    ] = None,
    coding: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Your codes for the paper's score.")
    ] = None,
    prevalence: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="The share of your tests that are positive, such as 0.03. The risks and the "
            "threshold move to it.",
        ),
    ] = None,
) -> "Report":
    """Estimate each person's risk of a positive COVID-19 test. For research, not diagnosis.

    Columns, any of which may be absent: travel, contact, fever, breathing_difficulty, sore_throat,
    fatigue, cough, diarrhoea, smell_or_taste_loss, other_disease (yes, no or empty), and age.
    A model that you trained on other predictors reads those columns instead.

    Example: covjax risk people.csv --prevalence 0.03
    """
    from covjax.analyses.risk import OwnRiskModel, scoring
    from covjax.reports.risk import report

    # The model is opened first, so that a mistake shows before any question.
    scorer = scoring.open_model(model, coding, prevalence)
    if file is None and isinstance(scorer, OwnRiskModel):
        columns = ", ".join(scorer.encoding.columns)
        raise InputError(f"This model has predictors of its own. Name a file that has {columns}.")
    table = run.read(file) if file else _interview()
    return report(scoring.risk(table, model=scorer))


def _interview() -> "Table":
    import pandas as pd

    from covjax.analyses.risk.answers import QUESTIONS
    from covjax.data import as_table

    typer.echo("Answer yes or no. If you do not know, just press Enter.", err=True)
    answers = {name: [_ask(name, question)] for name, question in QUESTIONS.items()}
    return as_table(pd.DataFrame(answers), "your answers")


def _ask(name: str, question: str) -> str:
    """Ask until the answer is one that a file could hold."""
    import pandas as pd

    from covjax.analyses.risk.answers import MAX_AGE, read_answers
    from covjax.data import as_table

    while True:
        typer.echo(f"{question} ", err=True, nl=False)
        if not (line := sys.stdin.readline()):
            typer.echo(err=True)
            raise InputError(
                f"The input ended before the answer on {name}. Answer all eleven questions, a line "
                "each, or name a file."
            )
        try:
            read_answers(as_table(pd.DataFrame({name: [line]})))
        except InputError:
            wanted = f"a number from 0 to {MAX_AGE}" if name == "age" else "yes or no"
            typer.echo(f"Please answer {wanted}, or just press Enter.", err=True)
        else:
            return line
