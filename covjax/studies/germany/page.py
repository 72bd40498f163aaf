"""The German study's report."""

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches
from covjax.analyses.compare import CrossFit
from covjax.analyses.compare.crossfit import FLAGGED, JOINT
from covjax.analyses.compare.scores import HELD_OUT, TRAINED
from covjax.analyses.ensemble import mean_of_healthy
from covjax.data.sources import SOURCES, file_hashes
from covjax.reports import Figure, Report, Section, branches, compare, networks
from covjax.reports.report import number
from covjax.studies.germany import figures
from covjax.studies.germany.samples import RATE
from covjax.studies.germany.strategies import STRATEGIES
from covjax.studies.germany.study import WAVES, GermanStudy

_PAPER_DAYS = 130
_PASSING_SHARE = 0.5  # a network that misses most of the districts it saw has memorised nothing


def report(study: GermanStudy) -> Report:
    verdict, panel = study.comparison.verdict, study.panel
    subject = f"{RATE} by {panel.date(panel.days.max())}"
    findings = compare.findings(verdict, subject)
    sections = [compare.effect_section(verdict, subject, power=True)]
    files = {"intervals.csv": compare.intervals(verdict), "power.csv": verdict.power()}
    table, notes = files["intervals.csv"], []
    if study.waves:
        files["waves.csv"] = _waves(study)
        findings.append(_wave_finding(files["waves.csv"]))
        sections.append(_wave_section(study, files["waves.csv"]))
    if study.main:
        fitted = study.trials[study.main].networks
        table, notes = networks.compact_table(fitted), networks.notes(fitted, "districts")
        findings += [networks.error_finding(fitted, "districts"), *_paper_findings(fitted)]
        sections += [_district_section(study), *networks.sections(fitted, "districts")]
        files |= networks.files(fitted) | {"fitted.csv": _fitted(study)}
    if study.branches:
        findings.append(_branch_finding(study.branches))
    if len(study.trials) > 1:
        files["strategies.csv"] = _strategies(study)
        sections.append(_strategy_section(study, files["strategies.csv"]))
        table = files["strategies.csv"].drop(columns="inputs")
        for name, trial in study.trials.items():
            files |= networks.files(trial.networks, f"{name}-") if name != study.main else {}
    for title, matrix in study.correlations.items():
        files[f"correlations-{title}.csv"] = matrix.reset_index(names="quantity")
    if study.correlations:
        maps = [figures.heat_map(title, matrix) for title, matrix in study.correlations.items()]
        sections.append(Section("Correlations", maps))
    return Report(
        title=f"The German study: {study.name} data"
        + f", strategy {study.main}" * bool(study.main),
        findings=[*findings, *_caveats(study)],
        table=table,
        summary=study.summary(),
        sections=sections,
        files=files,
        model=study.model,
        notes=[*notes, *_notes(study)],
        data=file_hashes(_sources(study)),
    )


def _paper_findings(fitted: CrossFit) -> list[str]:
    seen, unseen = (networks.score(fitted, "paper", JOINT, view) for view in (TRAINED, HELD_OUT))
    sentence = (
        f"The paper's test asks whether the joint network is accurate. It is for "
        f"{seen['accurate']:.0%} of the districts that it saw, and {unseen['accurate']:.0%} of "
        "the others."
    )
    if seen["accurate"] > max(_PASSING_SHARE, 1.5 * unseen["accurate"]):
        sentence += " It memorises districts, so that test would pass with or without a gap."
    if ("paper", FLAGGED) in fitted.ensembles:
        flagged = networks.score(fitted, "paper", FLAGGED, HELD_OUT)["mae"]
        sentence += (
            f" With the {fitted.sample.group_names[1]} flag as an input, its held-out error goes "
            f"from {number(unseen['mae'])} to {number(flagged)}"
        )
        spread = unseen["mae_seed_sd"]
        noise = "one seed; see --seeds" if np.isnan(spread) else f"SD over seeds {number(spread)}"
        sentence += f" ({noise})."
    return [sentence]


def _branch_finding(found: Branches) -> str:
    if found.branches > 1:
        return " ".join(branches.findings(found))
    return (
        "A search for hidden branches finds the districts on one branch (in "
        f"{found.confidence:.0%} of resamples), so there is no split for the region to explain."
    )


def _caveats(study: GermanStudy) -> list[str]:
    panel, parts = study.panel, []
    if (days := panel.days.max() + 1) < _PAPER_DAYS:
        parts.append(f"This table is shorter than the paper's: {days} of {_PAPER_DAYS} days.")
    if censored := np.sum((panel["first_day"] == 0) & (panel.days == 0)):
        parts.append(
            f"First day is censored: {censored} of {len(panel.keys)} districts had reached one "
            "case per 100,000 by the table's first day."
        )
    if parts and study.source and study.name == "bundled":
        parts.append("--data rki has the paper's own window.")
    return [" ".join(parts)] if parts else []


def _district_section(study: GermanStudy) -> Section:
    assert study.main
    strategy = STRATEGIES[study.main]
    text = (
        f"Inputs: {', '.join(study.panel.expand(strategy.inputs))}. Target: "
        f"{', '.join(strategy.targets)}."
    )
    text += " Errors count from a district's first day." if strategy.start else ""
    if strategy.log and study.panel.big_cities.any():
        text += " Berlin, Hamburg and Munich are left out, as in the paper."
    trial = study.trials[study.main]
    plots = [figures.curves(study.panel, trial.networks)] if strategy.series else []
    return Section("Districts", [text, *plots, *figures.residual_map(study, trial)])


def _fitted(study: GermanStudy) -> pd.DataFrame:
    """Each row's inputs, target and joint predictions. `covjax predict` can read it."""
    assert study.main
    panel, (fitted, rows, _) = study.panel, study.trials[study.main]
    strategy, sample = STRATEGIES[study.main], fitted.sample
    table = pd.DataFrame({"district": sample.keys[sample.units]})
    table["date"] = panel.date(panel.days[rows]).astype(str)
    table[panel.expand(strategy.inputs)] = sample.inputs
    table["observed"] = sample.targets.sum(axis=1)
    for model in "default", "paper":
        for view, suffix in (TRAINED, ""), (HELD_OUT, "_held_out"):
            values = mean_of_healthy(fitted.predictions[model, JOINT, view])
            table[model + suffix] = values.sum(axis=1)
    return table


def _strategies(study: GermanStudy) -> pd.DataFrame:
    rows = [
        {
            "strategy": name,
            "inputs": ", ".join(study.panel.expand(STRATEGIES[name].inputs)),
            "paper, trained on": networks.score(trial.networks, "paper", JOINT, TRAINED)["mae"],
            **{
                f"{m}, held out": trial.networks.held_out_mae[m]
                for m in ("paper", "default", "baseline")
            },
        }
        for name, trial in study.trials.items()
    ]
    return pd.DataFrame(rows)


def _strategy_section(study: GermanStudy, errors: pd.DataFrame) -> Section:
    items: list = [
        "The mean absolute error of each strategy's joint network, in its target's units. The "
        "baseline is the other districts' mean on that day or, where the past week is an input, "
        "yesterday's value.",
        errors,
    ]
    for name, trial in study.trials.items():
        items += [f"Strategy {name}:", networks.compact_table(trial.networks)]
    return Section("Every strategy", items)


def _waves(study: GermanStudy) -> pd.DataFrame:
    rows = [
        (
            wave,
            *WAVES[wave],
            method,
            *np.exp([v.crude, v.effect.estimate, v.effect.low, v.effect.high]),
        )
        for wave, verdicts in study.waves.items()
        for method, v in zip(("Gaussian process", "linear spatial GLS"), verdicts, strict=True)
    ]
    columns = ["wave", "from", "to", "method", "crude", "ratio", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def _wave_finding(waves: pd.DataFrame) -> str:
    smooth, linear = waves[::2], waves[1::2]
    parts = [
        f"{row.ratio:.2f} ({row.low:.2f} to {row.high:.2f}) in the {row.wave} wave"
        for row in smooth.itertuples()
    ]
    sentence = f"On rki-waves the ratio is {' and '.join(parts)}; linear spatial GLS gives "
    sentence += " and ".join(f"{ratio:.2f}" for ratio in linear["ratio"]) + "."
    if np.prod(np.log(smooth["ratio"])) < 0:
        sentence += " The estimate changes sides, which a lasting protection would not explain."
    return sentence


def _wave_section(study: GermanStudy, waves: pd.DataFrame) -> Section:
    rows = {
        f"{row.wave} wave, {row.method}": tuple(np.log([row.ratio, row.low, row.high]))
        for row in waves.itertuples()
    }
    figure = Figure(
        "waves",
        "Cases reported within each wave, from rki-waves, with 95% intervals.",
        lambda figure: compare.draw_intervals(figure.subplots(), study.comparison.verdict, rows),
        (7, 2.4),
    )
    return Section("The first and the second wave", [waves, figure])


def _notes(study: GermanStudy) -> list[str]:
    panel, prepared = study.panel, study.comparison.prepared
    notes = panel.usage().notes()
    if absent := len(panel.keys) - panel.big_cities.sum() - len(prepared.table):
        notes.append(
            "Districts left out of the verdict, for lack of a region or of a complete row on the "
            f"last day: {absent}."
        )
    if panel.big_cities.any():
        notes.append("The verdict leaves out Berlin, Hamburg and Munich, as the paper does.")
    if prepared.zeros:
        notes.append(f"Districts without a case, given half the lowest rate: {prepared.zeros}.")
    notes += [
        f"Rows that {name} could not use, for a missing value or first day: {trial.unusable:,}."
        for name, trial in study.trials.items()
        if trial.unusable
    ]
    if study.skipped:
        notes.append(
            f"Not run, for columns that {study.name} lacks and --data rki has: "
            f"{', '.join(study.skipped)}."
        )
    return notes + list(dict.fromkeys(source.credit for source in _sources(study)))


def _sources(study: GermanStudy) -> list:
    return [study.source, *([SOURCES["rki-waves"]] if study.waves else [])] if study.source else []
