"""Who is served, what is refused, and which run is shown."""

import json
import re
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml
from groupscore import InputError, Study
from groupscore.data.published import Published
from groupscore.data.response_groups import Grouping, set_by_responses
from groupscore.data.untold import lead, not_measured, not_together
from groupscore.explorer.flags import in_words
from groupscore.explorer.levels import Level
from groupscore.explorer.tiles import tiles
from groupscore.tabulation.cell_check import BIASED
from groupscore.tabulation.tabulation import tabulate
from support.explorer import Client


@pytest.mark.parametrize(
    "path", ["/?by=sex", "/download.csv?by=sex", "/download.xlsx?by=sex", "/variables?", "/static/explorer.js?"]
)
def test_nothing_is_served_without_the_token(small, path):
    cookie = {"Cookie": f"groupscore-{small.server.port}=wrong"}
    for reply in (small.get(path, {}), small.get(f"{path}&token=%C3%A9", {}), small.get(f"{path}&token=", cookie)):
        assert reply.status == 401 and "Texas" not in reply.text
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_the_token_moves_from_the_address_to_a_cookie(small):
    assert small.server.url.startswith("http://127.0.0.1:")
    reply = small.get(f"/?by=sex&token={small.server.token}", {})
    assert (reply.status, reply.headers["Location"]) == (303, "./?by=sex")
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    page = small.get("/?by=sex", {"Cookie": reply.headers["Set-Cookie"].split(";")[0]})
    assert page.status == 200 and small.server.token not in page.text


def test_only_known_host_names_are_served(small_study):
    with small_study().explore(0, token=False, allow_hosts="https://Results.test:8443/") as server:
        names = {"localhost:9": 200, "[::1]:9": 200, "results.test": 200, "other.test": 400, "localhost.test": 400}
        assert {name: Client(server).get("/", {"Host": name}).status for name in names} == names


def test_what_cannot_start_says_why(small, small_study, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="needs its token"):
        small_study().explore(0, host="0.0.0.0", token=False)
    with pytest.raises(InputError, match=f"port {small.server.port}: Address already in use"):
        small_study().explore(small.server.port)
    with pytest.raises(InputError, match="port has its own option"):
        small_study().explore(host="localhost:8750")
    with pytest.raises(InputError, match="not a host name"):
        small_study().explore(0, allow_hosts="*.test")
    with pytest.raises(InputError, match="no published run"):
        small_study(tmp_path).explore(0)
    with pytest.raises(InputError, match="cannot offer 'weight'"):
        small_study().explore(0, variables="weight")
    monkeypatch.setenv("GROUPSCORE_TOKEN", "short")
    with pytest.raises(InputError, match="16 to 200"):
        small_study().explore(0)


def offered(client):
    return re.findall(r'id="by-\d+" data-value="([^"]*)"', client.get("/").text)


def test_only_background_variables_of_few_groups_are_offered(small, small_study, on_primer):
    assert offered(small) == ["sex", "kind", "home"]
    assert {"DSEX", "SDRACEM"} < set(offered(on_primer))
    assert not {"SCRPSU", "REPGRP1", "REPGRP2", "JKUNIT", "ORIGWT", "SMSRSWT", "MRPS11"} & set(offered(on_primer))
    with small_study().explore(0, variables=["KIND"]) as server:
        assert offered(Client(server)) == ["kind"] and Client(server).get("/?by=sex").status == 400


def test_a_students_own_words_appear_nowhere(small):
    for query in ("by=home", "by=home&view=gap&a.home=Ann", "by=home&view=table&statistic=percent", "by=home&view=map"):
        assert all("own words" not in small.get(f"{path}?{query}").text for path in ("/", "/download.csv"))
    table = small.table("by=home&in=_all")
    assert table.estimate.isna().sum() == 1, "Another group is hidden, or the total would give that student away."


@pytest.mark.parametrize(
    ("query", "words"),
    [
        *((f"by={name}", f"no variable '{name}'") for name in ("student", "name", "weight", "income", "state", "pv1")),
        ("score=income", "no score 'income'"),
        ("score=reading%2B1", "Did you mean 'reading'"),
        # Expressions would let a reader single out any student.
        ("score=reading*(income%3E3)", "offers no score"),
        ("score=I(income)", "offers no score"),
        ("by=income%3E3", "offers no variable"),
        ("by=level(reading)", "offers no variable"),
        ("by=%60income%60", "offers no variable"),
        ("where=income%3E3", "does not know"),
        ("in=state%3D%3D1", "no jurisdiction"),
        ("view=gap&by=kind&a.kind=income%3E3", "does not offer"),
        ("statistic=correlation", "no statistic"),
        ("view=rows", "no view"),
        ("statistics=sd", "Did you mean 'statistic'"),
        ("view=gap&by=kind&a.kind=Town", "does not offer the choice of a.kind"),
        ("population=kind:1", "no population"),
        ("view=map&against=_average", "does not offer"),
        ("in=99", "no jurisdiction"),
        ("cycle=2015", "no cycle"),
        ("by=sex&by=kind&by=home&by=x", "at most 3 variables"),
        ("view=trend", "needs two cycles"),
        ("statistic=percent", "Add a variable"),
    ],
)
def test_a_bad_request_names_its_cause(small, query, words):
    reply = small.get(f"/download.csv?{query}")
    assert reply.status == 400 and words in reply.text
    assert 'class="message' in small.get(f"/?{query}").text


def test_a_request_too_large_is_refused_before_any_pass(small_study, students, tmp_path, monkeypatch):
    wide = students.assign(**{name: [f"g{number % 40}" for number in range(len(students))] for name in "xyz"})
    study = small_study(tmp_path, wide)
    study.run()
    monkeypatch.setattr("groupscore.lake.lake.Lake.students", None)
    with study.explore(0) as server:
        reply = Client(server).get("/?by=x&by=y&by=z")
        assert reply.status == 400 and "344,605 cells" in reply.text
        assert Client(server).get("/?" + "in=1&" * 2000).status == 414


def test_another_state_or_percentile_of_the_same_table_reads_no_student(small, small_study, monkeypatch):
    first, second = (f"view=map&statistic=percentile&{each}" for each in ("against=1", "against=3&term=p90"))
    expected = small.table(second)
    with small_study().explore(0) as server:
        Client(server).table(first)
        monkeypatch.setattr("groupscore.lake.lake.Lake.students", None)
        assert Client(server).table(second).equals(expected)


def test_a_pages_downloads_are_of_what_it_shows(small):
    link = re.search(r'href="download.csv\?(.*?)"', small.get("/?view=gap&by=kind&a.kind=9&b.kind=3").text)[1]
    assert small.table(link.replace("&amp;", "&")).loc[0, ["kind", "against"]].tolist() == [1, 3]
    assert "/download.csv" in small.get("/download.cvs").text


def test_the_size_limit_counts_replicates_and_plausible_values(on_primer, monkeypatch):
    """The Primer has 62 replicates and 20 values, of which the first alone is replicated."""
    monkeypatch.setattr("groupscore.explorer.size.MILLIONS", -1)
    monkeypatch.setattr("groupscore.explorer.size._copies", lambda *_: 10**6)
    assert f"{6 * 2 * (20 + 62)} million numbers" in on_primer.get("/download.csv?by=SDRACEM").text


def test_a_slow_request_holds_up_no_other_and_a_long_queue_is_turned_away(small_study, monkeypatch):
    started, finish = threading.Event(), threading.Event()

    def held(published, plans):
        if plans[0].request.statistic == "percentile":
            started.set()
            finish.wait(60)
        return tabulate(published, plans)

    monkeypatch.setattr("groupscore.explorer.protected.tabulate", held)
    monkeypatch.setattr("groupscore.explorer.turns.WAITING", 1)
    with small_study().explore(0) as server:
        client = Client(server)
        (slow := threading.Thread(target=client.get, args=["/?statistic=percentile&in=_all"])).start()
        assert started.wait(60)
        statuses = [client.get(f"/?{query}").status for query in ("by=sex", "statistic=percentile&by=sex")]
        assert slow.is_alive()
        finish.set()
        slow.join()
    assert statuses == [200, 503]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("schools kinds", ["kind"]),
        ("gender", ["sex"]),
        ("vilage", ["kind"]),
        ("income", []),
        ("Ann", []),
        ("farms", ["home"]),
        ("pupil", []),
    ],
)
def test_the_search_forgives_wording_and_finds_only_what_is_offered(small, words, found):
    assert json.loads(small.get(f"/variables?{urlencode({'words': words})}").text) == found


@pytest.mark.parametrize(
    "flag",
    [
        f"{BIASED} (a); {BIASED} (b)",
        "not in the conditioning model: kind, sex",
        not_measured("kind", "algebra"),
        lead(False) + not_together("algebra", "number"),
        "leaves out state 4, with no plausible values",
    ],
)
def test_a_flag_is_put_in_a_readers_words(flag):
    words = in_words(flag, {"kind": "Kind of school"})
    assert not re.search("conditioning|plausible|model alone|kind", words) and words.count(".") == 1


def test_what_only_the_author_can_mend_is_told_to_the_log(students, tmp_path, caplog):
    cycles = {year: {"students": {"path": students, "id": "student"}} for year in (2015, 2018)}
    keys = {
        "design": {"method": "srs"},
        "scores": {"reading": "pv*"},
        "trend": {"link_error": {"reading": 1, "maths": 2}},
    }
    Study({"cycles": cycles, **keys, "trend": {}}, folder=tmp_path).run()
    with Study({"cycles": cycles, **keys}, folder=tmp_path).explore(0) as server:
        said = [Client(server).get(f"/download.csv?{query}").text for query in ("view=trend", "statistic=levels")]
    assert "linking these cycles is not known" in said[0] and "maths" in caplog.text
    assert said[1] == "Reading has no achievement levels in 2018. Choose another statistic."


def test_a_rollback_and_a_prune_are_followed(small_study, students, tmp_path):
    def publish(shift):
        students.assign(pv1=students.pv1 + shift).to_parquet(tmp_path / "students.parquet")
        (study := small_study(tmp_path, "students.parquet")).run()
        return study

    with publish(0).explore(0) as server:
        client = Client(server)
        first, study = client.table("").estimate[0], publish(10)
        assert client.table("").estimate[0] == pytest.approx(first + 10, abs=1)
        link = re.search(r'href="(download.csv.*?)"', client.get("/").text)[1].replace("&amp;", "&")
        assert client.get(f"/{link}").status == 200
        study.rollback()
        assert client.get(f"/{link}").status == 409
        assert client.table("").estimate[0] == pytest.approx(first)
        publish(20).prune(1, now=True)
        assert client.table("by=sex").estimate[0] == pytest.approx(first + 20, abs=1)


def test_an_error_from_a_pass_stays_in_the_log(small_study, students, tmp_path, caplog):
    first = np.arange(len(students)) < 777
    study = small_study(tmp_path, students.assign(sex=students.sex.where(first), kind=students.kind.where(~first)))
    study.run()
    with study.explore(0) as server:
        reply = Client(server).get("/download.csv?by=kind&by=sex")
    assert reply.status == 422 and not re.search(r"\d", reply.text)
    assert "No student is left" in caplog.text


def test_the_command_follows_a_new_run_and_its_settings(students, tmp_path, small_study):
    keys = {"students": "students.csv", "design": {"method": "srs"}, "scores": {"reading": "pv*"}}
    file = tmp_path / "study.yaml"

    def publish(shift, **more):
        students.assign(pv1=students.pv1 + shift).to_csv(tmp_path / "students.csv", index=False)
        file.write_text(yaml.safe_dump(keys | more))
        type(small_study()).load(file).run()

    publish(0)
    arguments = [sys.executable, "-m", "groupscore", "explore", file, "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            port, token = re.fullmatch(r"http://127.0.0.1:(\d+)/\?token=(\S+)\n", process.stdout.readline()).groups()
            client = Client(SimpleNamespace(port=int(port), token=token))
            assert client.table("").estimate[0] == pytest.approx(students.pv1.mean(), abs=1)
            publish(10, levels={"reading": {"Basic": 280}})
            assert client.table("").estimate[0] == pytest.approx(students.pv1.mean() + 10, abs=1)
            assert client.table("statistic=levels").estimate[0] == pytest.approx(
                100 * (students.pv1 >= 270).mean(), abs=1
            )
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_states_are_known_by_name_postal_code_or_fips_number():
    def placed(variable, *labels):
        found = tiles(variable, [Level(label, label) for label in labels])
        return [postal for postal, level in found.grid if level], [level.label for level in found.others]

    assert placed("state", "new york", "TX", "Wyoming", "DoDEA") == (["NY", "WY", "TX"], ["DoDEA"])
    assert placed("FIPS02", "6", "48") == (["CA", "TX"], [])
    assert placed("state", "6", "48") == ([], [])
    assert placed("country", "CA", "DE", "FR", "Georgia", "JP")[0] == []


def test_whether_the_responses_decide_a_grouping_is_found_once_for_a_run(primer, monkeypatch):
    published = Published.of(primer())
    groupings = [Grouping(published.variable("DSEX", "in a test"))]
    assert set_by_responses(published, groupings) == []
    monkeypatch.setattr("groupscore.lake.lake.Lake.students", None)
    assert set_by_responses(published, groupings) == []
