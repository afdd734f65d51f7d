"""Long labels and other scripts in images. The pictures are judged, so this holds for every matplotlib."""

import io
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from groupscore.charts.lettering import Lettering
from groupscore.charts.output import content_of, figure_of
from groupscore.charts.panels import Bands, Chart, Intervals, Matrix, Series, Stacks
from groupscore.charts.shown import ShownFigure
from groupscore.charts.wording import LESS
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

WORDS = "Students whose parents completed upper secondary education and then "
NAMES = [WORDS + "a trade", WORDS + "a degree", "W" * 70, "Short"]
NOTE = "suppressed: fewer than 30 students; " + WORDS


def one_row(name):
    return Chart(name, [[Intervals("", "", [Series("", [name], [1])])]])


def drawn(chart):
    figure = figure_of(chart, Figure)
    FigureCanvasAgg(figure).draw()
    return figure


def ink_of(name):
    """For each column of pixels in the row's name, how many are dark."""
    figure = drawn(one_row(name))
    left, bottom, right, top = np.rint(figure.axes[0].get_yticklabels()[0].get_window_extent().extents).astype(int)
    pixels = np.asarray(figure.canvas.buffer_rgba())[::-1]
    return np.trim_zeros((pixels[bottom:top, left:right, 0] < 200).sum(axis=0))


def install_font(folder, heights):
    """A font in which each letter is a solid bar of its own height."""
    builder, glyphs = FontBuilder(1000), {".notdef": TTGlyphPen(None).glyph()}
    for letter, height in heights.items():
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for corner in ((0, height), (1000, height), (1000, 0)):
            pen.lineTo(corner)
        pen.closePath()
        glyphs[f"u{ord(letter):X}"] = pen.glyph()
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap({ord(letter): f"u{ord(letter):X}" for letter in heights})
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Bars", "styleName": "Regular"})
    builder.setupOS2(usWeightClass=500)
    builder.setupPost()
    builder.save(folder / "bars.ttf")


@pytest.fixture
def fonts(tmp_path, monkeypatch):
    """The only folder of fonts on the machine, apart from matplotlib's own."""
    own = [entry for entry in font_manager.fontManager.ttflist if "mpl-data" in entry.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: list(map(str, tmp_path.iterdir())))
    (tmp_path / "damaged.ttf").write_text("no font")
    return tmp_path


@pytest.mark.filterwarnings("error:Glyph")
def test_a_missing_font_is_named_once_and_serves_as_soon_as_it_is_installed(fonts, caplog):
    content_of(one_row("北京"), "png")
    (record,) = caplog.records
    assert "No installed font has 京" in record.message and "Noto Sans CJK" in record.message
    caplog.clear()
    install_font(fonts, {"北": 750, "京": 250})
    first, second = (np.median(half) for half in np.array_split(ink_of("北京"), 2))
    # At 9 points and 130 dots an inch, a letter is 16 pixels high.
    assert (first, second) == pytest.approx((12, 4), abs=1.5) and not caplog.records


@pytest.mark.filterwarnings("error")
def test_a_plot_names_the_font_of_its_script_and_no_glyph_after_that(fonts, caplog):
    figure_of(one_row("ไทย भारत"), ShownFigure).savefig(io.BytesIO(), bbox_inches="tight")
    (message,) = (each for each in caplog.messages if "No installed font" in each)
    assert message.endswith("such as Noto Sans Devanagari, Noto Sans Thai.")


def widest_blank(ink):
    """Where the middle of the widest gap lies, from 0 at the left to 1 at the right."""
    inked = np.flatnonzero(ink)
    gap = np.diff(inked).argmax()
    return inked[gap : gap + 2].mean() / len(ink)


@pytest.mark.parametrize(("long", "short"), [("ם" * 9, "ם"), ("ب" * 12, "ب")])
def test_hebrew_and_arabic_start_at_the_right_and_a_gaps_first_group_at_the_left(long, short):
    assert widest_blank(ink_of(f"{long}  {short}")) < 0.4
    assert widest_blank(ink_of(f"{long}{LESS}{short}")) > 0.5


def test_arabic_letters_are_joined_in_an_image_and_left_to_the_viewer_in_svg():
    name = "ب" * 12
    assert ink_of(name).all()
    texts = ElementTree.parse(io.BytesIO(content_of(one_row(f"{name} אב"), "svg"))).getroot().itertext()
    assert sum(text.endswith(f"{name} אב") for text in texts) == 2


def long_series(at):
    return [Series(name, at, [25] * 4, texts=["25.0 (1.0)"] * 4) for name in NAMES]


@pytest.mark.parametrize(
    "rows",
    [
        [
            [
                Intervals(
                    WORDS,
                    WORDS,
                    [Series("", [LESS.join(NAMES[:2]), *NAMES], [1, 2, 3, 4, np.nan], notes=[""] * 4 + [NOTE])],
                )
            ]
        ],
        [[Stacks(WORDS, "", long_series(NAMES)), Bands(NAMES[2], WORDS, long_series(range(4)), stops=NAMES)]],
        [[Matrix(WORDS, "", [Series(name, NAMES, [1, 0, -1, 1]) for name in NAMES])]],
    ],
    ids=["intervals", "stacks beside lines", "matrix"],
)
def test_long_labels_are_whole_within_the_image_and_clear_of_each_other(rows):
    figure = drawn(Chart(LESS.join(NAMES), rows, NOTE * 2))
    # Numbers on an axis include some beyond its ends, which are not drawn.
    texts = {text for text in figure.findobj(Text) if text.get_visible() and any(map(str.isalpha, text.get_text()))}
    whole = {"".join(text.get_text().split()) for text in texts}
    names = [name for panel in rows[0] for name in (panel.title, *getattr(panel, "stops", panel.groups))]
    assert {"".join(name.split()) for name in names} <= whole
    boxes = [text.get_window_extent() for text in texts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text("aW (),-_é\N{COMBINING ACUTE ACCENT}\N{MINUS SIGN}", max_size=150), st.floats(0.5, 3))
def test_wrapping_loses_no_letter_and_keeps_to_the_width(text, inches):
    label = Lettering(one_row(text))(text, inches)
    assert "".join(label.text.split()) == "".join(text.split()) and label.width <= inches + 1e-9


@pytest.mark.parametrize(("count", "named"), [(51, 51), (64, 0)])
def test_every_line_is_named_or_the_chart_says_why_not(count, named):
    lines = [Series(f"State {number}", [0, 1], [number, number + 1]) for number in range(count)]
    figure = figure_of(Chart("Trend", [[Bands("", "", lines)]]), Figure)
    keys = [(each.get_color(), each.get_marker()) for legend in figure.legends for each in legend.legend_handles]
    assert len(set(keys)) == named
    assert any("64 series are too many" in each.get_text() for each in figure.texts) == (not named)
