"""The paper's strategies (its sections 4.4 and 5), as rows of settings.

Inputs and targets are quantities of `DistrictPanel`.
"""

from typing import NamedTuple

from covjax.analyses.compare.crossfit import FLAGGED, JOINT, OTHER, REFERENCE

AGE_SHARES = "age shares"
"""Stands for whichever age shares the table has."""

AGES = ("0_34", "35_79", "80_plus")
POPULATIONS, CASES, DEATHS = (
    tuple(f"{count}_{age}" for age in AGES) for count in ("population", "cases", "deaths")
)
VACCINE_AGES = ("population_0_29", "population_30_64", "population_65_plus")
_MOMENTS = ("income", "population", "area", "age_mean", "age_sd")
_PLACE = ("density", "income")
_SERIES = (*_PLACE, *POPULATIONS, "first_day", "day")
_RELATIVE = (*_PLACE, AGE_SHARES, "first_day", "day")
_MIDDLE = ("first_day_35_79", "day")
_WEEK = tuple(f"active_lag_{days}" for days in range(1, 8))
_THREE = (REFERENCE, OTHER, JOINT)


class Strategy(NamedTuple):
    """Unless its last input is "day", a strategy has the last day's row for each district.

    Attributes:
        start: the input from whose day errors count; without it, all days count.
        naive: the baseline, where the mean curve would be no fair one.
    """

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    networks: tuple[str, ...] = (JOINT,)
    start: str | None = None
    naive: str | None = None

    @property
    def series(self) -> bool:
        return self.inputs[-1] == "day"

    @property
    def log(self) -> bool:
        """These are also the strategies that leave out Berlin, Hamburg and Munich."""
        return self.targets[0].startswith("log_")


DEFAULT = "relative"
STRATEGIES = {
    "mean-age-cases": Strategy(_MOMENTS, ("cases",)),
    "mean-age-deaths": Strategy(_MOMENTS, ("deaths",)),
    "age-groups-cases": Strategy((*_PLACE, *VACCINE_AGES), ("cases",)),
    "age-groups-deaths": Strategy((*_PLACE, *VACCINE_AGES), ("deaths",)),
    "age-groups-per-million": Strategy((*_PLACE, *VACCINE_AGES), ("cases_per_million",)),
    "cases-by-age": Strategy((*_PLACE, *POPULATIONS), CASES),
    "deaths-by-age": Strategy((*_PLACE, *CASES), DEATHS),
    "plain-cases": Strategy((*_PLACE, *POPULATIONS, "day"), ("cases",)),
    "plain-deaths": Strategy((*_PLACE, *POPULATIONS, "day"), ("deaths",)),
    "first-day-cases": Strategy(_SERIES, ("cases",), _THREE, "first_day"),
    "first-day-deaths": Strategy(_SERIES, ("deaths",), _THREE, "first_day"),
    "first-day-active": Strategy(_SERIES, ("active",), _THREE, "first_day"),
    "past-week": Strategy((*_WEEK, *_SERIES), ("active",), (JOINT,), "first_day", _WEEK[0]),
    "past-week-mean": Strategy(
        ("active_week_mean", *_SERIES), ("active",), (JOINT,), "first_day", _WEEK[0]
    ),
    "log-cases": Strategy(_SERIES, ("log_cases",), _THREE, "first_day"),
    "log-cases-35-79": Strategy(
        (*_PLACE, "population_35_79", *_MIDDLE), ("log_cases_35_79",), _THREE, _MIDDLE[0]
    ),
    DEFAULT: Strategy(_RELATIVE, ("log_relative_cases",), (*_THREE, FLAGGED), "first_day"),
    "relative-35-79": Strategy(
        (*_PLACE, "share_35_79", *_MIDDLE), ("log_relative_cases_35_79",), _THREE, _MIDDLE[0]
    ),
    "east-flag": Strategy(_RELATIVE, ("log_relative_cases",), (JOINT, FLAGGED), "first_day"),
}

CORRELATIONS = "correlations"
HEAT_MAPS = {
    "vaccine-ages": (*_MOMENTS, "density", *VACCINE_AGES, "cases", "deaths", "cases_per_million"),
    "case-ages": (*_PLACE, *CASES, *DEATHS, *POPULATIONS),
}
"""The quantities in the paper's figures 4.1 and 4.2."""
