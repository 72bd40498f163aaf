"""What a search found, in sentences."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from covjax.analyses.search import Search
from covjax.analyses.search.examination import BASELINE, Examination
from covjax.analyses.search.grids import BLEND
from covjax.analyses.search.intervals import FEWEST_ERRORS
from covjax.analyses.search.learning import BEST_SINGLE
from covjax.analyses.search.metrics import METRICS
from covjax.reports.report import number
from covjax.statistics.classification import Estimate

_FOLDS = {"shuffled": "shuffled ", "forward": "forward-chained ", "group": "grouped "}
_NAMED_COLUMNS = 5
# Collins, Ogundimu and Altman (2016) find that a validation needs at least this many events.
_ENOUGH_EVENTS = 100


def findings(search: Search) -> list[str]:
    """The answer: how good the choice is, how it compares, and what it relies on."""
    if not (held := search.examination):
        caution = "No rows were held out, and the best of many scores is optimistic."
        return [_choice(search), _in_the_folds(search), caution]
    sentences = [
        *([] if _is_blend(search) else [_choice(search)]),
        _performance(search, held),
        _comparison(search, held),
        _trust(search, held),
        _drivers(held),
    ]
    return [sentence for sentence in sentences if sentence]


def details(search: Search) -> list[str]:
    """For the page alone: how the choice was made, and how far the intervals go."""
    if not (held := search.examination):
        return []
    sentences = [*([_choice(search)] if _is_blend(search) else []), _in_the_folds(search)]
    if _is_blend(search):
        sentences.append(
            f"The folds flatter the {BEST_SINGLE}, since they chose it. The blend's score in each "
            "fold comes from shares that the other folds chose."
        )
    if held.clusters:
        ways = " and ".join(f"{way} ({count:,})" for way, count in held.clusters.items())
        sentences.append(f"The intervals allow for what the held-out {ways} have in common.")
    if held.labels and (rarest := min(held.labels.values())) < _ENOUGH_EVENTS:
        sentences.append(
            f"The held-out rows have {rarest:,} of the rarest label. With fewer than "
            f"{_ENOUGH_EVENTS}, estimates of calibration are rough."
        )
    return [" ".join(sentences)]


def describe(params: Mapping[str, Any]) -> str:
    """Settings as they would stand in a grid file."""
    return ", ".join(
        f"{k}={json.dumps(v, default=str)}".replace('"', "") for k, v in params.items()
    )


def percent(fraction: float) -> str:
    return f"{number(100 * fraction)}%"


def with_interval(estimate: Estimate, as_percent: bool = False, lead: str = "") -> str:
    """An estimate and in brackets its interval, with the decimals that its width warrants.

    >>> with_interval(Estimate(0.9, 0.8512, 0.94)), with_interval(Estimate(-0.007, -0.14, 0.129))
    ('0.900 (0.851 to 0.940)', '-0.01 (-0.14 to 0.13)')
    """
    factor, sign = (100, "%") if as_percent else (1, "")
    value, low, high = (factor * one for one in estimate)
    if not high - low > 0:
        return number(value) + sign
    if 1e-5 < high - low < 1e12:
        decimals = max(1 - math.floor(math.log10(high - low)), 0)
        texts = [f"{one:z,.{decimals}f}{sign}" for one in (value, low, high)]
    else:
        texts = [number(one) + sign for one in (value, low, high)]
    return f"{texts[0]} ({lead}{texts[1]} to {texts[2]})"


def _is_blend(search: Search) -> bool:
    return search.best["model"] == BLEND


def _metric(search: Search) -> str:
    return "MAPE" if search.metric == "mape" else METRICS[search.metric]


def _error(search: Search, value: float) -> str:
    return percent(value) if search.metric == "mape" else number(value)


def _choice(search: Search) -> str:
    summary, best = search.summary(), search.best
    if _is_blend(search):
        members = search.results[search.results["model"] != BLEND]
        shares = members.groupby("model")["share"].sum().sort_values(ascending=False)
        parts = [f"{share:.0%} {family}" for family, share in shares.items() if share > 0]
        return f"The blend is {_joined(parts)}, chosen from {len(members):,} candidates."
    return (
        f"The best of {summary['candidates']:,} candidates ({summary['distinct']:,} distinct, "
        f"{summary['fits']:,} fits) is {best['model']} with "
        f"{describe(best['params']) or 'its defaults'}."
    )


def _in_the_folds(search: Search) -> str:
    best, baseline = search.best, search.baseline
    return (
        f"Over {search.folds} {_FOLDS.get(search.cv, '')}folds its {_metric(search)} is "
        f"{_error(search, best['score'])} ± {_error(search, best['standard_error'])} (standard "
        f"error), against {_error(search, baseline['score'])} for the baseline, the "
        f"{baseline['name']}."
    )


def _performance(search: Search, held: Examination) -> str:
    rows, scores = f"On {len(held.predictions):,} held-out rows", held.assessment
    whose, lead = "the blend's" if _is_blend(search) else "its", "95% interval "
    if not held.labels:
        score = with_interval(scores.of(search.metric), search.metric == "mape", lead)
        return f"{rows}, {whose} {_metric(search)} is {score}."
    brier = f"Brier score is {with_interval(scores.of('brier'))}"
    if len(held.labels) > 2:
        accuracy = with_interval(scores.of("accuracy"), True, lead)
        auroc = f"mean AUROC is {with_interval(scores.of('auroc'))}"
        return f"{rows}, {whose} accuracy is {accuracy}, its {auroc}, and its {brier}."
    event, count = list(held.labels.items())[1]
    rows += f" ({count:,} with {search.target} = {event})"
    if not min(held.labels.values()):
        return f"{rows}, {whose} {brier}. They all have one label, so there is no AUROC."
    auroc = with_interval(scores.of("auroc"), lead=lead)
    return f"{rows}, {whose} AUROC is {auroc}, and its {brier}."


def _comparison(search: Search, held: Examination) -> str:
    """The other models, grouped by what their paired interval says."""
    names = {BASELINE: f"the baseline (the {search.baseline['name']})"}
    names[BEST_SINGLE] = f"the {BEST_SINGLE}"
    verdicts: dict[str, list[str]] = {}
    for model in reversed(held.assessment.models[1:]):
        gap = held.assessment.difference(search.metric, model)
        verdict = "is not clearly different from"
        # Two models that differ only by rounding can do so in one direction on every row.
        is_tie = abs(gap.estimate) < 1e-4 * held.assessment.of(search.metric).estimate
        if not is_tie and (gap.low > 0 or gap.high < 0):
            verdict = "beats" if gap.low > 0 else "loses to"
        verdicts.setdefault(verdict, []).append(names.get(model, model))
    parts = [f"{verdict} {_joined(models)}" for verdict, models in verdicts.items()]
    return f"By {_metric(search)} it {', and '.join(parts)}."


def _trust(search: Search, held: Examination) -> str:
    """Whether the intervals or the risks mean what they say."""
    if held.coverage:
        share = with_interval(held.coverage, as_percent=True)
        return f"Its 95% prediction intervals hold {share} of those rows."
    if not held.labels:
        return f"It has no prediction intervals, which need {FEWEST_ERRORS} rows in the folds."
    if len(held.labels) > 2 or math.isnan(held.assessment.of("calibration_slope").estimate):
        return ""
    slope, intercept = (
        with_interval(held.assessment.of(f"calibration_{name}")) for name in ("slope", "intercept")
    )
    return f"Its calibration slope is {slope} and its intercept {intercept}; 1 and 0 are ideal."


def _drivers(held: Examination) -> str:
    if held.importance is None or len(held.importance) < 2:
        return ""
    clear = held.importance.loc[held.importance["low"] > 0, "column"].tolist()
    if not clear:
        return "No single column clearly matters to it."
    return f"It relies most on {_joined(clear[:_NAMED_COLUMNS])}."


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
