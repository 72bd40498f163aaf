"""The one error that stands for a user's mistake, and safe text for messages."""

from covjax.options import option

# A judgement: more than any study needs, yet few enough to list the variants in a moment.
MOST_SEEDS = 1000


class InputError(ValueError):
    """Bad data or settings. The message names the cause and what to change.

    The command line prints it without a traceback and exits with 2.

    >>> import covjax
    >>> covjax.train("atlantis")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    covjax.errors.InputError: There is no study 'atlantis'. ...
    """


def check_seeds(seeds: int) -> None:
    """Refuse a number whose variants would take minutes just to list."""
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"{option('seeds')} must be from 1 to {MOST_SEEDS:,}, not {seeds:,}.")


def printable(text: str) -> str:
    r"""`text` with control characters spelt out, so that a terminal cannot act on them.

    >>> printable("red\x1b[31m")
    'red\\x1b[31m'
    """
    return "".join(c if c.isprintable() or c in "\n\xa0" else ascii(c)[1:-1] for c in text)
