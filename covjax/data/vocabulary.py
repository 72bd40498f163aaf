"""The only words that covjax looks for in the names of columns and rows.

The values give a column one reading. A name can confirm a reading of which the values leave a
doubt, or contradict one, and then covjax asks. Only one tie has two readings: a counter that the
target goes with is an axis or a serial number, and without a word for either covjax asks.
"""

import re

_NUMBERED = r"( ?(id|code|number|num|no|nr))?"
_ID = (
    r"(.* )?([fpsu]?id|uuid|fips|ags|mrn|zip|zipcode|plz|postcode)( \d+)?|id .*"
    rf"|(patient|subject|participant|person|respondent|unit){_NUMBERED}"
)
_PLACE = "site|hospital|clinic|cent(er|re)|school|village|community|cluster|district|county"
_WORDS = {
    "id": _ID,
    # These words may name a measurement too, so they only confirm what the values suggest.
    "id or code": rf"{_ID}|({_PLACE}|row|case|obs|observation|sample|animal|record){_NUMBERED}"
    r"|(.* )?(no|nr|num|number|code|index|idx|serial|seqn?)|.*(id\d*|idno|nummer)",
    "axis": r"[xyzt]( ?\d+)?|(.* )?(time|days?|weeks?|months?|years?|hours?|date|tag|woche|step|age"
    r"|dose|rank|score|distance|depth|level|period|trend)( .*)?",
    "sum": r"(.* )?(totals?|sum|(gesamt|end|zwischen)?summe|(ins)?gesamt|(gesamt)?ergebnis)"
    r"|subtotal|total (result|for .*)|all( ages| groups)?|overall|alle|ensemble|合计|总计",
    "statistic": r"mean|average|avg|mittelwert|durchschnitt|ø|median|min(imum)?|max(imum)?|sd|std"
    r"|stdev|stabw|count|anzahl",
    "running total": r"(.* )?(cum\w*|kum\w*|total|tot)( .*)?",
    "amount": r"(.* )?(new|neue?|daily|weekly|inc|incidence|incident)( .*)?",
    "week": r".*(week|woche|semana|semaine).*|(.* )?(kw|wk|yw|uge)",
    "mmwr": r".*mmwr.*",
    "date": r".*(date|datum).*",
}


def suggests(name: str, meaning: str) -> bool:
    """Whether a name has one of the words for this meaning.

    >>> [suggests(name, "id") for name in ("PatientID", "subject", "patient_age", "lipid")]
    [True, True, False, False]
    """
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return bool(re.fullmatch(_WORDS[meaning], " ".join(words).lower()))
