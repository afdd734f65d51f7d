"""Charts and progress bars in a real IPython kernel, beside the user's own charts."""

import pytest
from support.screens import left_on_screen, notebook

pytestmark = pytest.mark.slow

START = """
import groupscore, pandas as pd
students = pd.DataFrame({"g": [1, 2] * 40, "y": range(80)})
study = groupscore.Study({"students": {"path": students}, "design": {"method": "srs"}})
study.run()
means = study.estimate("y", by="g")
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    with notebook(tmp_path_factory.mktemp("notebook")) as run:
        run(START)
        yield run


def test_the_users_charts_still_appear_after_ours_was_the_kernels_first(cell):
    (ours,), _ = cell("means.plot()")
    (theirs,), _ = cell("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    assert len(cell("students.y.plot();")[0]) == 1 and ours != theirs
    pictures, _ = cell("figure = means.plot()\nplt.plot([1, 2])\nassert len(figure.axes[0].lines) == 1")
    assert len(pictures) == 2 and theirs in pictures
    assert len(cell("plt.plot([1, 2])\nmeans.plot()\nassert len(plt.gca().lines) == 1")[0]) == 2


@pytest.mark.parametrize(
    ("code", "pictures"),
    [
        ("means.plot()", 1),
        ("display(means.plot())", 1),
        ("means.plot().show()", 1),
        ("figure = means.plot()\nfigure.axes[0].set_xlabel('Points')", 1),
        ("for g in (1, 2):\n    means[means.g == g].plot()", 2),
        ("means.plot().savefig('means.png')", 0),
        ("means[['n']].plot()", 1),
        ("means.plot.bar(y='estimate');", 1),
    ],
)
def test_each_chart_appears_once(cell, code, pictures):
    found, written = cell(code)
    assert (len(found), written) == (pictures, "")
    assert cell("pass") == ([], "")


def test_long_work_has_a_bar_that_leaves_nothing_behind(cell):
    slow = "study.apply(lambda frame, weight: time.sleep(waits.pop() if waits else 0) or 1, 'y')"
    cell("import time, tqdm\nwaits = [2]")
    _, written = cell(slow)
    assert "\rapply 00:01" in written and left_on_screen(written) == []
