"""A result's chart, from Python and from the command line."""

import pickle
from xml.etree import ElementTree

import groupscore
import numpy as np
import pandas as pd
import pytest
from groupscore import InputError
from groupscore.charts.choice import chart_of
from groupscore.charts.markup import templates
from groupscore.charts.panels import Bands, Intervals, Matrix, Series, Stacks
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from support.studies import command, plain_study

MARKUP = r"$\nonsense{$ <b>&"
MINUS = "\N{MINUS SIGN}"
MEANS = {1: 10, 2: 20, 3: 30, 4: 40, 5: 50, 6: 50, 7: 60}
LABELS = {1: MARKUP, 2: "Two", 3: "Same", 4: "Same", 7: "Few"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Each group's scores are its mean less 5 and plus 5, so with 26 students its standard error is 1."""
    folder = tmp_path_factory.mktemp("plots")
    rows = [
        (group, row // 2 % 2, mean + 5 - row % 2 * 10)
        for group, mean in MEANS.items()
        for row in range(4 if group == 7 else 26)
    ]
    pd.DataFrame(rows, columns=["group", "term", "y"]).to_csv(folder / "students.csv", index=False)
    (folder / "study.yaml").write_text(
        f"students: students.csv\ndesign: {{method: srs}}\nreporting: {{suppress: true, min_students: 10}}\n"
        f"variables: {{group: {{labels: {LABELS}}}}}\nlevels: {{y: {{Fair: 12, Good: 22}}}}\n".replace("\\\\", "\\")
    )
    found = groupscore.Study.load(folder / "study.yaml")
    found.run()
    found.file = folder / "study.yaml"
    return found


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    pyplot.close("all")


def described(frame):
    return chart_of(dict(frame.items()), frame.attrs["asked"])


def markup_of(panel):
    return templates("groupscore.report").get_template("charts.html").module.draw(panel).strip()


def words(figure):
    return {text.get_text() for text in figure.findobj(pyplot.Text)}


def test_estimates_are_drawn_with_their_intervals_and_suppressed_cells_as_such(study, tmp_path):
    pyplot.close("all")
    figure = study.estimate("y", by="group").plot()
    (axes,) = figure.axes
    names = [MARKUP, "Two", "Same (3)", "Same (4)", "group 5", "group 6", "Few"]
    assert [label.get_text() for label in axes.get_yticklabels()] == names
    np.testing.assert_allclose(axes.lines[0].get_xdata(), [10, 20, 30, 40, 50, np.nan, np.nan])
    assert axes.collections[0].get_segments()[0][:, 0] == pytest.approx([10 - 2.0595, 10 + 2.0595], abs=1e-3)
    assert {"10.0 (1.0)", "suppressed: fewer than 10 students", "Mean of y, by group"} <= words(figure)
    # Read as mathematics, the first label would raise here.
    assert figure._repr_png_().startswith(b"\x89PNG") and not pyplot.get_fignums()


def test_a_chart_leaves_pyplot_and_its_settings_as_they_were(study, monkeypatch):
    (mine,), settings = pyplot.plot([1, 2]), dict(pyplot.rcParams)
    frame = study.estimate("y", by="group")
    figure, _ = frame.plot(), frame[["n"]].plot()
    assert pyplot.gca() is mine.axes and len(pyplot.get_fignums()) == 1 and dict(pyplot.rcParams) == settings
    windows = []
    monkeypatch.setattr(pyplot, "show", lambda: windows.append(pyplot.gcf()))
    figure.show()
    assert windows == [figure] and pyplot.gca() is mine.axes


def test_a_result_is_a_data_frame_whose_chart_survives_filtering_and_sorting(study):
    frame = study.estimate("y", by="group")
    kept = pickle.loads(pickle.dumps(frame[frame["estimate"] < 25].sort_values("estimate", ascending=False)))
    axes = kept.set_index("group_label").plot().axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["Two", MARKUP]
    assert [bar.get_height() for bar in kept.plot.bar(x="group", y="estimate").patches] == [20, 10]
    assert kept.plot(kind="line", y="n").lines[0].get_ydata().tolist() == [26, 26]
    assert kept[["n"]].plot().axes[0].lines[0].get_ydata().tolist() == [26, 26]
    shown = frame._repr_html_()
    assert "<table" in shown and "<b>" not in shown and "Variance: simple random sampling" in shown
    with pytest.raises(InputError, match="no rows"):
        frame[frame["estimate"] > 99].plot()


def test_a_gap_is_named_by_its_labels_and_shown_with_its_groups(study):
    chart = described(study.gap("y", a={"group": 2}, b={"group": 5}))
    (gap,), (groups,) = (panel.series for panel in chart.panels)
    assert chart.title == f"Gap in the mean of y, Two {MINUS} group: 5"
    assert (gap.texts, groups.texts) == ([f"{MINUS}30.0 (1.4)*"], ["20.0 (1.0)", "50.0 (1.0)"])


def test_levels_are_stacked_only_while_they_are_all_there(study):
    frame = study.estimate("y", "levels", by="group", where={"group": [1, 2, 6, 7]}).sort_values("term")
    bars, errors = described(frame).panels
    assert isinstance(bars, Stacks) and [each.name for each in bars.series] == ["Below Fair", "Fair", "Good"]
    assert [each.estimate[bars.groups.index("Two")] for each in bars.series] == pytest.approx([0, 50, 50])
    assert len(errors.series) == 2 and "suppressed: fewer than 10 students" in words(frame.plot())
    assert [type(panel) for panel in described(frame[frame["term"] != "Good"]).panels] == [Intervals]


def test_a_variable_may_have_the_name_of_a_column(study):
    (bars, _) = described(study.estimate("y", "levels", by="term")).panels
    assert bars.groups == ["term 0", "term 1"]


def test_many_comparisons_make_a_matrix(study):
    frame = study.compare("y", by="group")
    (matrix,) = described(frame).panels
    assert isinstance(matrix, Matrix) and matrix.series[-1].name == "Few (no estimate)"
    np.testing.assert_array_equal(matrix.series[0].estimate, [np.nan, 1, 1, 1, 1, np.nan, np.nan])
    assert "Row is higher" in words(frame.plot())
    assert described(frame[frame["group"] == 2].head(1)).panels[0].groups == [f"Two {MINUS} Same"]
    assert described(study.compare("y", by="group", against="nation")).panels[0].groups[1] == "Two"


def test_the_intercept_does_not_dwarf_the_slopes(study):
    slopes, rest = described(study.regress("y ~ group", where={"group": [1, 2]})).panels
    assert (slopes.groups, rest.groups) == (["group: Two"], ["Intercept"])
    assert slopes.series[0].estimate == pytest.approx([10])


def test_a_trend_runs_in_the_order_of_its_cycles_and_not_of_their_names():
    columns = {"cycle": ["summer", "autumn"], "against": ["spring", "summer"], "term": ["mean"] * 2, "estimate": [1, 2]}
    lines, changes = chart_of(columns | {"p": [0.5, 0.01], "estimate_a": [6, 8], "estimate_b": [5, 6]}, {}).panels
    assert lines.stops == ["spring", "summer", "autumn"] and lines.points(lines.series[0])[1].tolist() == [5, 6, 8]
    assert changes.series[0].texts == ["1.00", "2.00*"]


def test_an_equating_is_a_line():
    scores = np.repeat(np.arange(11), 3)
    rows = pd.DataFrame({"form": ["X"] * 33 + ["Y"] * 33, "total": np.r_[scores, scores + 2]})
    frame = groupscore.equate(rows, "X", "Y", "linear", design="equivalent-groups")
    (x, y), (_, moved) = (axes.lines[0].get_data() for axes in frame.plot().axes)
    assert y == pytest.approx(x + 2) and moved == pytest.approx(2)


def test_out_writes_the_chart(study, capsys, tmp_path):
    gap = ("gap", study.file, "--score", "y", "--a", "group=1", "--b", "group=2", "--out")
    assert command(capsys, *gap, tmp_path / "gap.PNG")[:2] == (0, "")
    assert (tmp_path / "gap.PNG").read_bytes().startswith(b"\x89PNG")
    assert command(capsys, *gap, tmp_path / "gap.svg")[0] == 0
    drawn = list(ElementTree.parse(tmp_path / "gap.svg").getroot().itertext())
    assert f"group: {MARKUP}" in drawn and f"{MINUS}10.0 (1.4)*" in drawn
    assert "does not suit" in command(capsys, *gap, tmp_path / "no.png", "--format", "csv")[2]
    assert "No chart suits" in command(capsys, "show", study.file, "--out", tmp_path / "no.png")[2]
    assert not (tmp_path / "no.png").exists()


def test_too_long_a_chart_is_refused(tmp_path):
    with pytest.raises(InputError, match="Draw fewer groups"):
        many = plain_study(tmp_path, pd.DataFrame({"g": np.arange(4000) // 2, "y": np.arange(4000.0)}))
        many.run()
        many.estimate("y", by="g").plot()


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=6))
def test_every_point_on_a_page_lies_within_its_axis(values):
    at = list(range(len(values)))
    rows = Intervals("", MARKUP, [Series("", at, values, texts=["text"] * len(at))])
    table = ElementTree.fromstring(markup_of(rows))
    places = [float(dot.get("cx").removesuffix("%")) for dot in table.iter("circle")]
    known = [value for value in values if value == value]
    assert len(places) == len(known) and all(0 <= place <= 100 for place in places)
    assert sorted(places) == [place for _, place in sorted(zip(known, places, strict=True))]
    lines = markup_of(Bands("", MARKUP, [Series(MARKUP, at, values)]))
    assert "nan" not in lines and "<b>&" not in lines


def test_a_title_and_a_size_keep_the_results_chart(study):
    frame = study.estimate("y", by="group")
    figure = frame.plot(title="Books", figsize=(5, 4))
    assert {"Books", "10.0 (1.0)"} <= words(figure) and "Mean of y, by group" not in words(figure)
    assert figure.get_size_inches().tolist() == [5, 4]
    with pytest.raises(InputError, match="and not color"):
        frame.plot(color="red")
    for axes in (frame.plot(y="estimate", title="Books"), frame[["estimate"]].plot(title="Books")):
        assert axes.get_title() == "Books" and axes.lines[0].get_ydata()[:2].tolist() == [10, 20]


def test_a_chart_goes_into_the_users_axes(study):
    figure, (left, right) = pyplot.subplots(1, 2)
    assert study.estimate("y", by="group").plot(ax=left) is left
    (points,) = left.lines
    assert points.get_xdata()[:5] == pytest.approx([10, 20, 30, 40, 50]) and not right.lines
    assert left.get_title("left") == "Mean of y, by group" and any("95%" in text for text in words(left))
    # Read as mathematics, the first label would raise here.
    figure.draw_without_rendering()
    levels = study.estimate("y", "levels")
    with pytest.raises(InputError, match="has 2 panels"):
        levels.plot(ax=right)
    assert "Below Fair" in words(levels.plot(ax=pyplot.subplots(1, 2)[1])[0].get_legend())


def test_joined_results_are_named_by_their_keys(study, tmp_path):
    means = study.estimate("y", by="term")
    joined = pd.concat({"math": means, 2024: means})
    names = ["math, term 0", "math, term 1", "2024, term 0", "2024, term 1"]
    assert [label.get_text() for label in joined.plot().axes[0].get_yticklabels()] == names
    groupscore.save(joined, tmp_path / "joined.svg")
    assert names[2] in (tmp_path / "joined.svg").read_text()


def test_every_word_is_light_under_a_dark_style(study):
    with pyplot.style.context("dark_background"):
        texts = study.estimate("y", by="group").plot().findobj(pyplot.Text)
    assert min(min(to_rgb(text.get_color())) for text in texts if text.get_text()) > 0.6
