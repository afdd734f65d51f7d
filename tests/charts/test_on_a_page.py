"""Long labels in the charts of the report and the explorer, as a browser lays them out."""

import pytest
from groupscore.charts.markup import templates
from groupscore.charts.panels import Bands, Intervals, Series, Stacks, Stub

pytestmark = pytest.mark.slow

MINUS = "\N{MINUS SIGN}"
WORDS = "Students whose parents completed upper secondary education and then "
NAMES = [WORDS + "a trade", WORDS + "a degree", "_".join(WORDS.split()), "父母完成高中教育并取得大学学位的学生" * 2]
PANELS = [
    Intervals("", WORDS, [Series("", [f"{NAMES[0]} {MINUS} {NAMES[1]}"], [1], texts=["1.0"])]),
    Intervals(
        "", "", [Series(each, [Stub(name, NAMES[2]) for name in NAMES], range(4), texts="1234") for each in NAMES[:3]]
    ),
    Stacks("", "", [Series(each, NAMES, [25] * 4, texts=["25"] * 4) for each in NAMES]),
    Bands("", NAMES[2], [Series(each, range(4), range(4)) for each in NAMES], stops=NAMES),
]
BOXES = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), boxes = [];
  while (walker.nextNode()) {
    if (walker.currentNode.data.trim().length < 20) continue;
    const range = document.createRange();
    range.selectNode(walker.currentNode);
    boxes.push(...[...range.getClientRects()].map(box => box.toJSON()));
  }
  return boxes;
}"""


def show(page, panels):
    own = templates("groupscore.report")
    drawn = "".join(map(own.get_template("charts.html").module.draw, panels))
    page.set_content(f"<!doctype html><style>{own.get_template('charts.css').render()}</style>{drawn}")


@pytest.mark.parametrize("width", [360, 1000])
def test_long_labels_are_whole_on_the_page_and_clear_of_each_other(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    show(page, PANELS)
    assert f"{NAMES[0]} {MINUS} {NAMES[1]}" in page.inner_text("body")
    boxes = page.evaluate(BOXES)
    assert len(boxes) > 20 and all(box["left"] >= 0 and box["right"] <= width for box in boxes)
    for place, a in enumerate(boxes):
        for b in boxes[:place]:
            across, down = (
                min(a[end], b[end]) - max(a[start], b[start]) for start, end in (("left", "right"), ("top", "bottom"))
            )
            assert across < 1 or down < a["height"] / 3


def test_each_cycles_name_stands_under_its_point(page):
    show(page, [Bands("", "", [Series("", range(4), range(4), hints="abcd")], stops=NAMES)])
    points, names = (
        [box["x"] + box["width"] / 2 for box in (each.bounding_box() for each in page.locator(kind).all())]
        for kind in ("circle", ".stops li")
    )
    assert len(names) == 4 and points == pytest.approx(names, abs=2)
