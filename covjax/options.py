"""How a message names a setting: as a keyword in Python, and as an option on the command line."""

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any

# An option is its keyword with hyphens, except for these.
_OPTION_NAMES = {
    "cities": "city",
    "countries": "country",
    "end": "to",
    "folder": "out",
    "goals": "goal",
    "start": "from",
}
# Every command takes these, but in Python they are keywords of `read_table`.
READING_KEYWORDS = (
    "date_order",
    "decimal",
    "encoding",
    "sheet",
    "weeks",
    "timezone",
    "missing",
    "real",
    "categories",
    "ignore",
    "keep_sums",
)

# This is a global, because the threads that read and train would not see a context variable.
_on_command_line = False


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Within this block, messages name options in place of keywords."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


def option(keyword: str, value: Any = None) -> str:
    """A setting as the user would type it. Call this where the message is made, not at import.

    Args:
        keyword: the setting's name in Python.
        value: a text, a number, True or False, or a list. None gives the name alone.

    >>> option("max_branches"), option("cv", "forward"), option("log", True)
    ('max_branches=', "cv='forward'", 'log=True')
    >>> with command_line():
    ...     option("max_branches"), option("cv", "forward"), option("log", True)
    ('--max-branches', '--cv forward', '--log')
    """
    return _as_option(keyword, value) if _on_command_line else _as_keyword(keyword, value)


def either(*, python: str, command: str) -> str:
    """The text for this user, where the advice differs by more than a setting's name."""
    return command if _on_command_line else python


def _as_keyword(keyword: str, value: Any) -> str:
    written = f"{keyword}=" if value is None else f"{keyword}={_literal(value)}"
    return f"read_table(…, {written})" if keyword in READING_KEYWORDS else written


def _literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    return str(value) if isinstance(value, int | float) else repr(str(value))


def _as_option(keyword: str, value: Any) -> str:
    name = _OPTION_NAMES.get(keyword, keyword).replace("_", "-")
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    text = ",".join(map(_list_item, value)) if isinstance(value, list | tuple) else str(value)
    # Without "=", a value such as -99 would look like another option.
    separator = "=" if text.startswith("-") else " "
    return f"--{name}{separator}{shlex.quote(text)}"


def _list_item(value: Any) -> str:
    """As in a CSV file, quotation marks protect a comma."""
    text = str(value)
    return '"{}"'.format(text.replace('"', '""')) if "," in text or '"' in text else text
