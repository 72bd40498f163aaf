"""The report of `covjax forecast --hub`."""

import pandas as pd

from covjax.analyses.hubs.series import RoundOutlook
from covjax.analyses.hubs.submission import RoundFile, Submission
from covjax.data.usage import listed
from covjax.options import either, option
from covjax.reports.forecast import every_location, reading_notes, versions_used
from covjax.reports.forecast_figures import backtest_fans, fans
from covjax.reports.report import SHORT_ROWS, Report, Section


def report(result: Submission) -> Report:
    last, several = result.rounds[-1], len(result.rounds) > 1
    sections, tables, notes = [], [], []
    for turn, (target, outlook) in enumerate(last.outlooks.items()):
        suffix, shown = f"-target-{turn + 1}" * (turn > 0), outlook.locations
        table = every_location(outlook.forecasts, result.names, shown)
        figures = fans(outlook.forecasts, result.names, shown, "forecast" + suffix)
        sections.append(Section(f"{target}: the round {last.round.id}", figures))
        tables.append(Section(f"{target}: every location", [table]))
        if several:
            past = [
                one.outlooks[target].forecasts for one in result.rounds if target in one.outlooks
            ]
            figure = backtest_fans(past, result.names, shown, "backtest" + suffix)
            sections.append(Section(f"{target}: the backtest", [figure]))
        notes += outlook.usage.notes() if outlook.usage else []
        notes += _gaps(target, outlook, result.names) + reading_notes(outlook.forecasts)
    rounds = pd.DataFrame(result.summary()["rounds"]).T.infer_objects().reset_index(names="round")
    table = rounds[["round", "last_data", "as_of", "locations", "rows"]].dropna(axis=1, how="all")
    table.columns = table.columns.str.replace("_", " ")
    if len(table) > SHORT_ROWS:
        sections.append(Section("The rounds", [table]))
    notes += [f"No file for the round {name}. {why}" for name, why in result.skipped.items()]
    return Report(
        title=f"{result.model_id} for {result.hub}",
        findings=_findings(result, last),
        table=table.tail(SHORT_ROWS),
        summary=result.summary(),
        sections=sections + tables,
        files=result.files,
        notes=list(dict.fromkeys(notes)),
    )


def _findings(result: Submission, last: RoundFile) -> list[str]:
    targets, count = list(last.outlooks), len(result.rounds)
    if count == 1:
        due = f" Its deadline: {last.round.due}." * pd.notna(last.round.due)
        findings = [f"{last.path} forecasts {listed(targets)}, and follows tasks.json.{due}"]
    else:
        findings = [
            f"{count} files in model-output/{result.model_id} forecast {listed(targets)}, from "
            f"{result.rounds[0].round.id} to {last.round.id}. Each follows tasks.json.",
            versions_used(result.versioned),
            _how_to_rank(result, targets[0]),
        ]
    if result.not_forecast:
        findings.append(
            f"The hub also takes, and these files lack: {'; '.join(result.not_forecast)}."
        )
    if result.skipped:
        findings.append(f"Rounds without a file: {listed(list(result.skipped))}.")
    return findings


def _how_to_rank(result: Submission, target: str) -> str:
    hub, chosen = option("hub", result.folder), option("target", target)
    return "To rank them: " + either(
        python=f"covjax.score({{{result.model_id!r}: result.forecast}}, {hub}, {chosen})",
        command=f"covjax score RUN {hub} {chosen}",
    )


def _gaps(target: str, outlook: RoundOutlook, names: dict[str, str]) -> list[str]:
    notes = []
    if outlook.without_data:
        places = [f"{key} ({names[key]})" if key in names else key for key in outlook.without_data]
        notes.append(f"No forecast of {target}, for want of recent data: {', '.join(places)}.")
    if outlook.reported:
        notes.append(f"Left out as optional and reported already: {listed(outlook.reported)}.")
    return notes
