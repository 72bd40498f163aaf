"""One look for every figure, in which a user's text is never read as markup."""

import io
import warnings
from typing import Any

from covjax.reports.report import Figure

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"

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


def render(plot: Figure) -> bytes:
    """The figure as a PNG file."""
    import matplotlib as mpl
    from matplotlib import figure, font_manager, ticker

    installed = _EAST_ASIAN_FONTS & set(font_manager.get_font_names())
    with mpl.rc_context(_STYLE | {"font.family": ["DejaVu Sans", *sorted(installed)]}):
        canvas = figure.Figure(plot.inches, dpi=120, layout="constrained")
        plot.draw(canvas)
        for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
            # The default labels of a logarithmic axis are markup themselves.
            if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
                axis.set_major_formatter(lambda value, _: f"{value:,.10g}")
                axis.set_minor_formatter(ticker.NullFormatter())
                low, high = sorted(axis.get_view_interval())
                if axis.get_scale() == "log" and high < 100 * low:
                    sparse = ticker.LogLocator(subs=(1, 2, 5))
                    axis.set_major_locator(sparse if high > 6 * low else ticker.MaxNLocator(6))
                    axis.set_minor_locator(ticker.NullLocator())
        file = io.BytesIO()
        with warnings.catch_warnings():
            # A character that no installed font has is drawn as a box.
            warnings.filterwarnings("ignore", "Glyph .* missing", UserWarning)
            canvas.savefig(file, format="png", pil_kwargs={"compress_level": 3})
    return file.getvalue()
