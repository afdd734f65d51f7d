"""Progress bars: where they show, what they count, and that they leave nothing behind."""

import logging
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import groupscore
import pytest
from groupscore.cli.main import main
from groupscore.common import progress
from groupscore.common.progress import count_pass, counted, counting, progress_shown, step_named
from groupscore.engine.choice import open_engine
from support.screens import Terminal, left_on_screen
from support.studies import Simulated, command


@pytest.fixture(autouse=True)
def _everything_is_long(monkeypatch):
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_A_FRAME", 0.005)


@pytest.fixture
def small(tmp_path):
    return Simulated(tmp_path, students=400, strata=8, subscales=1)


def test_the_outermost_count_is_the_bar_and_the_rest_is_in_words():
    screen = Terminal()
    with progress_shown("run", screen), counting(4, "replications") as outer, step_named("calibrate"):
        outer.done = 1
        for part in counted(range(3), "parts"):
            count_pass()
            screen.wait_for(f"{part}/3 parts")
    line = r"run \|#{5} {15}\| \d\d:\d\d, 1/4 replications, \d\d:\d\d left, calibrate, 3 passes, 2/3 parts"
    assert re.search(line, screen.getvalue())
    assert left_on_screen(screen.getvalue()) == []


def test_an_interrupted_call_leaves_no_bar_and_no_thread():
    screen = Terminal()
    with pytest.raises(KeyboardInterrupt), progress_shown("run", screen):
        for _ in counted(range(3), "parts"):
            screen.wait_for("0/3 parts")
            raise KeyboardInterrupt
    assert left_on_screen(screen.getvalue()) == []
    assert "groupscore-progress" not in [thread.name for thread in threading.enumerate()]


def test_a_warning_gets_a_line_of_its_own_even_from_a_worker(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(progress, "_SECONDS_A_FRAME", 60)
    with progress_shown("a long name", screen), ThreadPoolExecutor(1) as pool:
        screen.wait_for("a long name")
        pool.submit(logging.getLogger("groupscore.anything").warning, "Mind.").result()
    assert left_on_screen(screen.getvalue()) == ["Mind."]


def test_only_the_outermost_call_of_the_main_thread_has_a_bar(small, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    study = small.study()
    with progress_shown("outer", None):
        study.show()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(study.ingest).result()
    assert screen.getvalue() == ""


def test_each_engine_counts_its_fits_and_their_passes(engine):
    opened, screen = open_engine(engine), Terminal()
    numbers = opened.read([lambda: [1], lambda: [2]])

    def fit(awaited):
        total = numbers.sum(lambda number: {"total": number})["total"]
        screen.wait_for(awaited)
        return total

    with progress_shown("fit", screen):
        assert opened.side_by_side([lambda: fit("0/2 fits"), lambda: fit("left, 2 passes")]) == [3, 3]


def test_a_run_shows_its_stages_and_passes(small, monkeypatch):
    study = small.study()
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    # The fit waits to be seen, however busy the machine is.
    monkeypatch.setattr("groupscore.irt.calibration.log.info", lambda *_: screen.wait_for("calibrate"))
    study.run()
    assert re.search(r"\|#+\d? +\| \d\d:\d\d, calibrate", screen.getvalue()) and " passes" in screen.getvalue()
    assert left_on_screen(screen.getvalue()) == []


def test_a_simulation_counts_its_replications(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(
        "groupscore.planning.laboratory.replications.log.info",
        lambda _, done, total: screen.wait_for(f"{done}/{total} replications"),
    )
    settings = {"means": [0, 0.7], "items": 8, "common_items": 4, "students": 100, "model": "2PL"}
    plan = {"experiment": "vertical-scale", "replications": 3, "lake": str(tmp_path), "settings": settings}
    groupscore.simulate(plan)
    assert f"simulate |{'#' * 20}|" in screen.getvalue()


def test_a_command_has_a_bar_only_on_a_terminal_and_never_among_json(small, capsys, monkeypatch):
    code, printed, logged = command(capsys, "ingest", small.file)
    assert code == 0 and "\r" not in printed + logged
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    main(["ingest", str(small.file), "--force", "--log", "json"])
    assert '"event"' in screen.getvalue() and "\r" not in screen.getvalue()
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr("groupscore.pipeline.ledger.log.info", lambda *_, **__: screen.wait_for("\ringest 0"))
    main(["ingest", str(small.file), "--force"])
    assert "ingest: read 400 students" in left_on_screen(screen.getvalue())


def test_a_short_call_writes_nothing_and_does_not_import_tqdm():
    program = """
import sys
from groupscore.common import progress
progress.LONG_SECONDS = 600
with progress.progress_shown("short", sys.stdout):
    assert list(progress.counted([1, 2], "parts")) == [1, 2]
assert "tqdm" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout == b""
