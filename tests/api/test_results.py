import io
import json
import sys
import types

import pandas as pd
import pytest
from matplotlib.figure import Figure as MatplotlibFigure

import covjax
from covjax.execution import Runner, with_progress
from covjax.reports import Figure, Report

MARKUP = r"<script>[bold]$\frac$"


@pytest.fixture(scope="module")
def risks():
    return covjax.risk(pd.DataFrame({"contact": ["no", "yes"], "fever": ["no", "yes"]}))


def test_a_result_shows_plots_and_writes_itself(risks, tmp_path):
    assert "2 people" in repr(risks)
    assert "<table" in risks._repr_html_()
    assert isinstance(risks.plot(), MatplotlibFigure)
    assert risks.plot()._repr_png_().startswith(b"\x89PNG")
    page = risks.write_report(tmp_path / "run")
    assert "2 people" in page.read_text(encoding="utf-8")
    assert json.loads((page.parent / "summary.json").read_bytes())["data"]["rows"] == 2
    assert covjax.load(page.parent).threshold == risks.model.threshold


def test_a_report_replaces_an_earlier_one_only_when_asked(risks, tmp_path):
    risks.write_report(tmp_path / "run")
    with pytest.raises(covjax.InputError, match="holds a finished run"):
        risks.write_report(tmp_path / "run")
    assert risks.write_report(tmp_path / "run", overwrite=True).exists()


def test_an_unknown_figure_is_answered_with_the_known_ones(risks):
    with pytest.raises(covjax.InputError, match="Choose from risks"):
        risks.plot("map")


def test_a_users_text_stays_text_in_every_form():
    def draw(canvas):
        canvas.subplots().bar([MARKUP, "b", MARKUP * 2], [1, 2, 3])

    table = pd.DataFrame({MARKUP: [MARKUP]})
    report = Report(MARKUP, [MARKUP], table, {}, notes=[MARKUP], opening=Figure("a", "", draw))
    assert repr(report).count(MARKUP) == 5
    assert "<script>" not in report._repr_html_()
    assert report._repr_html_().count("&lt;script&gt;") == 5
    report.plot().savefig(io.BytesIO(), bbox_inches="tight")  # as a formula, it would not parse


def test_a_table_shows_how_it_was_read():
    frame = pd.DataFrame({"district": ["01001", "12001"], MARKUP: ["1,5", "NA"]})
    table = covjax.read_table(frame)
    assert table.describe()[["kind", "missing"]].values.tolist() == [["code", 0], ["number", 1]]
    assert "<script>" not in table._repr_html_()
    assert table.columns_read == []


def test_the_short_form_leaves_the_rest_to_the_page(tmp_path):
    table = pd.DataFrame({"place": [f"place {number}" for number in range(30)]})
    report = Report("Title", ["Answer."], table, {}, details=["Detail."], background=["Credit."])
    page = report.write(tmp_path / "run").read_text(encoding="utf-8")
    for text in "place 10", "Detail.", "Credit.":
        assert text in page
        assert text not in repr(report) + report._repr_html_()
    assert "20 more rows" in repr(report)


def test_a_notebook_gets_one_bar_that_is_cleared_at_the_end(monkeypatch, capsys):
    shown = []

    def display(forms, raw, display_id=None):
        shown.append((display_id, forms["text/html"]))
        return types.SimpleNamespace(update=display)

    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    bar = with_progress(None, True).progress
    for label, share in ("<a>", 0.5), ("<a>", 1), ("b", 0), ("b", 1), ("b", 1):
        bar(label, share)
    assert [is_new for is_new, _ in shown] == [True, None, None, None]
    assert shown[0][1] == '<progress value="0.500"></progress> 50% &lt;a&gt;'
    assert shown[-1][1] == capsys.readouterr().err == ""


def test_progress_adds_a_bar_and_leaves_the_callers_runner_alone(capsys):
    heard = []
    own = Runner(progress=lambda label, share: heard.append(share))
    shown = with_progress(own, True)
    shown.progress("Training", 0.5)
    shown.progress("Training", 1.0)
    assert heard == [0.5, 1.0]
    assert shown.seconds is own.seconds
    assert "Training" in capsys.readouterr().err
    own.progress("Training", 0.5)
    assert capsys.readouterr().err == ""
