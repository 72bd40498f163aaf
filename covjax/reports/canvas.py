"""One look for every figure, in which a user's text is never read as markup."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
from matplotlib import axis, figure, font_manager, ticker
from matplotlib.backends.backend_agg import FigureCanvasAgg

from covjax.reports.figures import COLOURS
from covjax.reports.report import Figure

_EAST_ASIAN_FONTS = {"Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei"}
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "legend.frameon": False,
    "date.converter": "concise",
}


class Canvas(figure.Figure):
    """A matplotlib figure that keeps covjax's style, and that a notebook shows without pyplot."""

    def draw(self, renderer: Any) -> None:
        # Tick labels are only made now, and would otherwise follow the user's own settings.
        with _styled():
            super().draw(renderer)

    def png(self) -> bytes:
        file = io.BytesIO()
        # `savefig` would go through the whole figure twice.
        FigureCanvasAgg(self).print_png(file, pil_kwargs={"compress_level": 3})
        return file.getvalue()

    _repr_png_ = png


def drawn(plot: Figure) -> Canvas:
    with _styled():
        canvas = Canvas(plot.inches, dpi=120, layout="constrained")
        plot.draw(canvas)
        for axes in canvas.axes:
            _plain_log_labels(axes.xaxis)
            _plain_log_labels(axes.yaxis)
    return canvas


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    installed = _EAST_ASIAN_FONTS & set(font_manager.get_font_names())
    style = _STYLE | {"font.family": ["DejaVu Sans", *sorted(installed)]}
    with mpl.rc_context(style), warnings.catch_warnings():
        # A character that no installed font has is drawn as a box.
        warnings.filterwarnings("ignore", "Glyph .* missing", UserWarning)
        yield


def _plain_log_labels(side: axis.Axis) -> None:
    """Label a logarithmic axis with plain numbers, since its default labels are markup."""
    if not isinstance(side.get_major_formatter(), ticker.LogFormatter):
        return
    side.set_major_formatter(lambda value, _: f"{value:,.10g}")
    side.set_minor_formatter(ticker.NullFormatter())
    low, high = sorted(side.get_view_interval())
    # Over less than two powers of ten, the powers alone would be too few labels.
    if side.get_scale() == "log" and high < 100 * low:
        sparse = ticker.LogLocator(subs=(1, 2, 5))
        side.set_major_locator(sparse if high > 6 * low else ticker.MaxNLocator(6))
        side.set_minor_locator(ticker.NullLocator())
