"""The German study's report."""

import numpy as np
import pandas as pd

from covjax.analyses.branches import Branches
from covjax.analyses.compare import CrossFit, Verdict
from covjax.analyses.compare.crossfit import FLAGGED, JOINT
from covjax.analyses.compare.scores import HELD_OUT, TRAINED
from covjax.analyses.ensemble import mean_of_healthy
from covjax.data.sources import SOURCES, file_hashes
from covjax.options import option
from covjax.reports import Figure, Report, Section, branches, networks, verdicts
from covjax.reports.report import number
from covjax.statistics import Ratio
from covjax.studies.germany import figures
from covjax.studies.germany.samples import RATE
from covjax.studies.germany.strategies import STRATEGIES
from covjax.studies.germany.study import WAVES, GermanStudy

_PAPER_DAYS = 130
_PASSING_SHARE = 0.5  # a network that misses most of the districts it saw has memorised nothing


def report(study: GermanStudy) -> Report:
    verdict, panel = study.comparison.verdict, study.panel
    subject = f"{RATE} by {panel.date(panel.days.max())}"
    findings = [verdicts.size_finding(verdict, subject), verdicts.reading(verdict)]
    details = _caveats(study)
    sections = [verdicts.section(verdict, subject, power=True)]
    files = {"intervals.csv": verdicts.interval_table(verdict), "power.csv": verdict.power()}
    table, notes = verdicts.group_table(verdict, "inhabitants"), []
    if study.rate_ratio:
        findings.insert(1, _rate_finding(study.rate_ratio))
        sections.append(_rate_section(study.rate_ratio))
    findings += verdicts.overlap_findings(verdict)
    if study.waves:
        files["waves.csv"] = _waves(study)
        details.append(_wave_finding(files["waves.csv"]))
        sections.append(_wave_section(study, files["waves.csv"]))
    if study.main:
        fitted = study.trials[study.main].networks
        table, notes = networks.error_table(fitted), networks.notes(fitted)
        findings.append(_paper_finding(fitted))
        details += [networks.error_finding(fitted, "districts"), *_flag_findings(fitted)]
        errors = table if len(study.trials) > 1 else None
        sections += [_district_section(study), networks.section(fitted, errors, "districts")]
        files |= networks.files(fitted) | {"fitted.csv": _fitted(study)}
    if study.branches:
        details.append(_branch_finding(study.branches))
    if len(study.trials) > 1:
        files["strategies.csv"] = _strategies(study)
        sections.append(_strategy_section(study))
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
        findings=findings,
        details=details,
        table=table,
        summary=study.summary(),
        sections=sections,
        files=files,
        model=study.model,
        notes=[*notes, *_notes(study)],
        background=_background(study),
        data=file_hashes(_sources(study)),
    )


def _rate_finding(rates: Verdict) -> str:
    size = number(np.exp(rates.effect.estimate))
    return f"From the counts of cases, the rate ratio is {size} ({verdicts.limits(rates)})."


def _rate_section(rates: Verdict) -> Section:
    assert isinstance(rates.effect, Ratio)
    items: list = [
        "The verdict compares logarithms, and so the typical district. The rate ratio compares "
        "expected cases, with the population as the exposure, and takes zeros as they are. The "
        "covariates, the spatial model and the placebos are the same.",
        verdicts.group_table(rates, "inhabitants"),
        verdicts.ratio_method(rates.effect),
        verdicts.interval_table(rates),
        verdicts.e_value_finding(rates.effect),
    ]
    return Section("The rate ratio", items)


def _paper_finding(fitted: CrossFit) -> str:
    seen, unseen = (networks.score(fitted, "paper", JOINT, view) for view in (TRAINED, HELD_OUT))
    sentence = (
        f"The paper's joint network is accurate for {seen['accurate']:.0%} of the districts that "
        f"it saw, and {unseen['accurate']:.0%} of the others."
    )
    if seen["accurate"] > max(_PASSING_SHARE, 1.5 * unseen["accurate"]):
        sentence += " It memorises districts, so the paper's test would pass with or without a gap."
    return sentence


def _flag_findings(fitted: CrossFit) -> list[str]:
    if ("paper", FLAGGED) not in fitted.ensembles:
        return []
    plain, flagged = (networks.score(fitted, "paper", name, HELD_OUT) for name in (JOINT, FLAGGED))
    spread = plain["mae_seed_sd"]
    noise = f"SD over seeds {number(spread)}"
    if np.isnan(spread):
        noise = f"one seed; see {option('seeds')}"
    return [
        f"With the {fitted.sample.group_names[1]} flag as an input, the joint network's held-out "
        f"error goes from {number(plain['mae'])} to {number(flagged['mae'])} ({noise})."
    ]


def _branch_finding(found: Branches) -> str:
    if found.branches > 1 or found.confidence is None:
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
        parts.append(f"{option('data', 'rki')} has the paper's own window.")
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


def _strategy_section(study: GermanStudy) -> Section:
    items: list = [
        "The table at the top has the mean absolute error of each strategy's joint network, in its "
        "target's units. The baseline is the other districts' mean on that day or, where the past "
        "week is an input, yesterday's value."
    ]
    for name, trial in study.trials.items():
        if name != study.main:
            inputs = ", ".join(study.panel.expand(STRATEGIES[name].inputs))
            items += [f"Strategy {name}, from {inputs}:", networks.error_table(trial.networks)]
    return Section("The other strategies", items)


def _waves(study: GermanStudy) -> pd.DataFrame:
    rows = [
        (
            wave,
            *WAVES[wave],
            method,
            *np.exp([v.crude, v.effect.estimate, v.effect.low, v.effect.high]),
        )
        for wave, pair in study.waves.items()
        for method, v in zip(("Gaussian process", "linear spatial GLS"), pair, strict=True)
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
        lambda figure: verdicts.draw_intervals(figure.subplots(), study.comparison.verdict, rows),
        (7, 2.4),
    )
    return Section("The first and the second wave", [waves, figure])


def _notes(study: GermanStudy) -> list[str]:
    panel, prepared = study.panel, study.comparison.prepared
    # A published table's columns are the study's own choice, so only the page lists them.
    notes = [] if study.source else panel.usage().notes()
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
            f"Not run, for columns that {study.name} lacks and {option('data', 'rki')} has: "
            f"{', '.join(study.skipped)}."
        )
    return notes


def _background(study: GermanStudy) -> list[str]:
    credits = dict.fromkeys(source.credit for source in _sources(study))
    return [*study.panel.usage().notes(), *credits] if study.source else []


def _sources(study: GermanStudy) -> list:
    return [study.source, *([SOURCES["rki-waves"]] if study.waves else [])] if study.source else []
