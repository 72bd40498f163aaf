"""Submissions whose horizons and dates disagree, as when a team miscounts its horizons.

`tasks.json` does not say which date goes with which horizon, but a round's other files do.
"""

import numpy as np
import pandas as pd

from covjax.analyses.hubs.periods import Period, shift
from covjax.analyses.score.pairing import days
from covjax.data.calendars import ONE_DAY

Entry = tuple[str, np.datetime64]
"""A model, and the date of a round that it answered."""


def misdated(keys: pd.DataFrame, period: Period) -> dict[Entry, str]:
    """Each entry with a horizon that ends on another date than it does for most, and that fault.

    Every forecast implies the day on which its round's horizon 0 ends. The day that most of the
    round's models imply is the hub's. The other rounds settle a tie, if they can.
    """
    dated = keys[["model", "reference_date", "horizon", "target_end_date", "in_round"]]
    # The dates repeat for every location, so one row of each run of them is enough.
    dated = dated[dated.ne(dated.shift()).any(axis=1)].dropna().query("in_round")
    zero = shift(days(dated["target_end_date"]), -dated["horizon"], period)
    dated = dated.assign(offset=(zero - days(dated["reference_date"])).astype(int))
    votes = dated.drop_duplicates(["model", "reference_date", "offset"])
    in_its_round = votes.groupby(["reference_date", "offset"])["model"].transform("size")
    in_all_rounds = votes.groupby("offset")["model"].transform("size")
    votes = votes.assign(support=in_its_round * (len(votes) + 1) + in_all_rounds)
    most = votes.groupby("reference_date")["support"].transform("max")
    usual = votes[votes["support"] == most].groupby("reference_date")["offset"].first()
    faults: dict[Entry, str] = {}
    for row in votes[votes["support"] < most].to_dict("records"):
        made = np.datetime64(row["reference_date"], "D")
        usual_zero = made + int(usual[row["reference_date"]]) * ONE_DAY
        expected = shift(usual_zero, row["horizon"], period)
        faults[row["model"], made] = (
            f"Its horizon {row['horizon']:g} is dated {row['target_end_date']:%Y-%m-%d}, but in "
            f"the hub's other files it ends on {expected}."
        )
    return faults


def rows_of(keys: pd.DataFrame, entries: list[Entry]) -> np.ndarray:
    """Which forecasts belong to these entries."""
    found, made = np.zeros(len(keys), bool), days(keys["reference_date"])
    for model, date in entries:
        found |= (keys["model"] == model).to_numpy() & (made == date)
    return found
