"""Which period each horizon of a round stands for, and which periods the round may know."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covjax.analyses.hubs.hub import FORMATS, Hub, Question
from covjax.analyses.hubs.periods import shift
from covjax.analyses.hubs.tasks import Round
from covjax.data import read_table
from covjax.data.calendars import ONE_DAY
from covjax.data.cells import quote
from covjax.errors import InputError
from covjax.options import option

_WITNESSES = 3  # files whose dates vote, so that one faulty submission decides nothing
_LARGEST_CALENDAR_BYTES = 2**22  # a larger file is taken for data, and not searched for a calendar


class Calendar(NamedTuple):
    """`offset` is the number of days from a round's date to the end of its horizon 0."""

    question: Question
    offset: int

    def ends(self, made: Any, horizons: Any) -> np.ndarray:
        """The last day of each horizon of rounds that are dated `made`."""
        zero = np.asarray(made, "datetime64[D]") + self.offset * ONE_DAY
        return shift(zero, horizons, self.question.period)

    def zero(self, round: Round) -> np.ndarray:
        """The last day of the round's horizon 0."""
        question, zero = self.question, self.ends(round.date, 0)
        if question.period == "week" and question.end:
            # A holiday may move the round's date, but it moves no week.
            listed = np.datetime64(question.values(round, question.end)[-1])
            zero = zero + (((listed - zero).astype(int) + 3) % 7 - 3) * ONE_DAY
        return zero

    def last_known(self, round: Round) -> np.ndarray:
        """The last day whose data the round may use. No horizon from 1 on is ever known."""
        deadline = np.asarray(round.date, "datetime64[D]") - self.question.lag(round) * ONE_DAY
        return np.minimum(self.zero(round), deadline) if self.question.horizon else deadline


def read_calendar(hub: Hub, question: Question, offset: int | None) -> Calendar:
    """tasks.json lists horizons and dates, but not which goes with which.

    The hub's submissions, or a calendar among its other files, show that. Without either, the
    hubverse's rule holds if it fits the listed dates: horizon 0 ends on the round's date.
    """
    if offset is not None or not (question.horizon and question.end):
        return Calendar(question, offset or 0)
    for files in _latest_submissions(hub), _other_tables(hub):
        shown = (one for file in files for one in _offset_in(file, question))
        if votes := collections.Counter(itertools.islice(shown, _WITNESSES)):
            return Calendar(question, votes.most_common(1)[0][0])
    last = question.rounds[-1]
    listed = shift(question.values(last, question.end), 0, question.period)
    horizons = np.array(question.values(last, question.horizon), int)
    if not np.isin(shift(last.date, horizons, question.period), listed).any():
        raise InputError(
            f"Nothing in {hub.name} shows which {question.end} goes with which horizon of "
            f"{quote(question.name)}. Pass {option('horizon_zero')} with the days from a round's "
            f"date to the end of its horizon 0, as in {option('horizon_zero', -3)}."
        )
    return Calendar(question, 0)


def _latest_submissions(hub: Hub) -> Iterator[Path]:
    """Every model's newest file, and then every model's second newest, and so on."""
    newest_first = (reversed(files) for files in hub.model_files.values())
    return (file for turn in itertools.zip_longest(*newest_first) for file in turn if file)


def _other_tables(hub: Hub) -> Iterator[Path]:
    for file in sorted(hub.folder.glob("[!.]*/*.*")):
        small = file.is_file() and file.stat().st_size < _LARGEST_CALENDAR_BYTES
        if small and file.suffix[1:] in FORMATS:
            yield file


def _offset_in(file: Path, question: Question) -> Iterator[int]:
    """The offset that most of a file's rows show, if it can be read and has such rows."""
    assert question.horizon and question.end
    with contextlib.suppress(InputError):
        table = read_table(file)
        for name, value in question.keys.items():
            table = table.take(table.keys(name) == value) if table.has(name) else table
        made = question.made or ""
        table, _ = table.complete([made, question.horizon, question.end])
        zero = shift(table.dates(question.end), -table.numbers(question.horizon), question.period)
        # Months differ in length, so the offset aims at the middle of one.
        offsets = (zero - table.dates(made)).astype(int) - 15 * (question.period == "month")
        if len(offsets):
            yield int(np.sort(offsets)[len(offsets) // 2])
