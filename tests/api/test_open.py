"""A data file is enough: `groupscore.open`, and a data file in place of a study file."""

import io
import json
import os
import re
import shutil
import subprocess
import sys

import groupscore
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from groupscore import InputError
from groupscore.cli.main import main
from groupscore.files import storage
from groupscore.lake.cache import Cache
from support.explorer import Client
from support.shared import cases, shared
from support.studies import command

CENSUS = {"method": "census", "weight": "w"}
NZL = "data/international/timss2023_g8_nzl.sav"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GROUPSCORE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/groupscore"


def students(seed=1, size=200):
    random = np.random.default_rng(seed)
    columns = {"id": np.arange(size), "w": random.uniform(1, 3, size), "school": np.arange(size) % 20}
    columns |= {name: random.integers(1, 3, size) for name in ("sex", "town")}
    columns |= {f"{score}_pv{number}": random.normal(500, 90, size) for score in ("math", "art") for number in (1, 2)}
    return pd.DataFrame(columns | {"age": random.normal(15, 1, size)})


def by_hand(frame, score="math"):
    return np.average(frame.filter(like=f"{score}_pv").mean(axis=1), weights=frame.w)


def saved(folder, frame, name="students.csv"):
    groupscore.save(frame, folder / name)
    return folder / name


def agrees_with_the_peer(case, engine):
    analysis, expected = case["analysis"], case["values"]["statistics"]
    first = re.search(r"Plausible values (\w+) to", analysis)[1]
    score = next(name for code, name in {"MAT": "math", "SCI": "science", "REA": "reading"}.items() if code in first)
    country, sex = re.search(r"CNT = (\w+)", analysis), re.search(r"Girls are rows with (\w+) = 1", analysis)[1]
    is_early = "Fay" not in analysis and "Full paired" not in analysis
    path = shared(case["data"][0].removeprefix("shared/"))
    # A case may use another cycle's jackknife than its file's.
    preset = {"preset": "timss-2011" if is_early else "timss"} if "Fay" not in analysis else {}
    study, where = groupscore.open(path, engine=engine, **preset), {"CNT": country[1]} if country else {}
    found = {
        "mean": study.estimate(score, where=where),
        "girls_minus_boys": study.gap(score, a={sex: 1}, b={sex: 0 if sex == "female" else 2}, where=where),
    }
    for name, table in found.items():
        theirs = [expected[name]["estimate"], expected[name]["se_first_pv" if is_early else "se"]]
        assert [table.estimate[0], table.se[0]] == pytest.approx(theirs, rel=1e-8), name
    assert found["mean"].n[0] == case["values"]["n"]


@pytest.mark.parametrize("case", cases("international/survey_estimates.json"))
def test_the_peers_values(case):
    agrees_with_the_peer(case, "local")


@pytest.mark.parametrize("case", cases("international/survey_estimates.json")[:1])
def test_the_peers_values_on_spark(case, spark):
    agrees_with_the_peer(case, "spark")


def test_a_spark_frame(spark):
    study = groupscore.open(spark.createDataFrame(students()), design=CENSUS)
    assert study.engine == "spark"
    assert study.estimate("math").estimate[0] == pytest.approx(by_hand(students()))


@pytest.mark.parametrize(
    "file, by, number",
    [
        ("timss2023_g8_nzl.sav", "ITSEX", "BSBGHER"),
        ("pisa2018_three_countries_perturbed.csv.gz", "CNT", "W_FSTUWT"),
        pytest.param("timss2011_g4_aut.csv.gz", "female", "TOTWGT", marks=pytest.mark.slow),
        pytest.param("pisa2003_nld.csv.gz", "ST03Q01", "W_FSTUWT", marks=pytest.mark.slow),
    ],
)
def test_results_are_those_of_a_drafted_study_file(tmp_path, file, by, number):
    path = shared(f"data/international/{file}")
    groupscore.init(path, tmp_path / "study.yaml")
    drafted, opened = groupscore.Study.load(tmp_path / "study.yaml"), groupscore.open(path)
    drafted.run()
    for ask in (
        lambda study: study.estimate(statistic="percent", by=by, pool="total" if by == "CNT" else None),
        lambda study: study.estimate("math", "levels", by=by),
        lambda study: study.regress(f"math ~ {number}", by=by),
        lambda study: study.export("students"),
        lambda study: study.export("scores"),
        # An opened file's codebook reads no student, so it cannot name the countries that are there.
        lambda study: study.variables().query("variable not in ('CNT', 'IDCNTRY')"),
    ):
        pd.testing.assert_frame_equal(ask(opened), ask(drafted), rtol=1e-10)


def test_only_the_columns_needed_are_read_and_none_twice(tmp_path, monkeypatch):
    path, read, real = saved(tmp_path, students(), "students.sav"), [], pyreadstat.read_sav

    def watched(*arguments, **options):
        read.extend([] if options.get("metadataonly") else [set(options["usecols"])])
        return real(*arguments, **options)

    monkeypatch.setattr(pyreadstat, "read_sav", watched)
    groupscore.open(path, design=CENSUS).variables("age")
    for score, by in (("math", "sex"), ("math", "sex"), ("math", "TOWN"), ("art", "sex"), ("art", "town")):
        groupscore.open(path, design=CENSUS).estimate(score, by=by)
    assert [each - {"id", "w"} for each in read] == [{"sex", "math_pv1", "math_pv2"}, {"town"}, {"art_pv1", "art_pv2"}]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "dta", "xlsx"])
def test_columns_read_at_different_times_stay_with_their_students(tmp_path, suffix):
    frame = students()
    parts = [saved(tmp_path, part, f"part{town}.{suffix}") for town, part in frame.groupby("town")]
    schools = pd.DataFrame({"school": range(20), "big": np.arange(20) // 10})
    keys = {"joins": {"path": schools, "on": "school"}, "derive": {"old": {"from": "age", "cuts": 15}}}
    study = groupscore.open(parts, design=CENSUS, students={"where": {"sex": 1}}, **keys)
    study.estimate("art")
    study.estimate(statistic="percent", by="big")
    found = study.estimate("math", by=["big", "old"])
    groups = frame[frame.sex == 1].groupby([frame.school // 10, frame.age >= 15])
    assert list(found.estimate) == pytest.approx([by_hand(each) for _, each in groups])


@pytest.mark.parametrize("settled", [3, -1], ids=["a fresh file", "one whose hash is remembered"])
def test_a_changed_file_or_frame_never_gives_the_old_answer(tmp_path, monkeypatch, settled):
    monkeypatch.setattr(storage, "_SETTLED_SECONDS", settled)
    path = tmp_path / "students.csv"
    path.write_text("w,x\n1,2\n1,4\n")
    study, before = groupscore.open(path, design=CENSUS), path.stat()
    assert study.estimate("x").estimate[0] == 3
    path.write_text("w,x\n1,2\n1,8\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert study.estimate("x").estimate[0] == 5
    frame = pd.read_csv(path)
    study = groupscore.open(frame, design=CENSUS)
    assert study.estimate("x").estimate[0] == 5
    frame.loc[0, "x"] = 4
    assert study.estimate("x").estimate[0] == 6


def test_the_copy_is_private_and_nothing_is_left_beside_the_data(tmp_path, cache, monkeypatch):
    (folder := tmp_path / "data").mkdir()
    monkeypatch.chdir(folder)
    cache.mkdir(parents=True, mode=0o755)
    study = groupscore.open(saved(folder, students()).name, design=CENSUS)
    study.estimate("math")
    assert os.listdir(folder) == ["students.csv"]
    assert cache.stat().st_mode & 0o777 == 0o700
    assert list(groupscore.cache().data) == [str(folder / "students.csv")]
    assert groupscore.cache(clear=True).empty
    assert not list(cache.rglob("*.parquet"))
    assert study.estimate("math").estimate[0] == pytest.approx(by_hand(students()))


def test_the_cache_is_bounded_but_spares_a_copy_in_use(monkeypatch):
    monkeypatch.setenv("GROUPSCORE_CACHE_MB", "2")
    cache = Cache()
    with cache.using("held", "held") as held:
        os.utime(held.label, (1, 1))
        for name in "abc":
            with cache.using(name, name) as copy:
                (copy.folder / "rows").write_bytes(bytes(900_000))
            if name == "a":
                os.utime(copy.label, (copy.last_used - 9, copy.last_used - 9))
        cache.trim()
        assert {each.label.read_text() for each in cache.copies()} == {"held", "b", "c"}
    cache.trim()
    assert {each.label.read_text() for each in cache.copies()} == {"b", "c"}


def test_a_folder_of_the_users_own_is_left_as_it_is(cache):
    own = [cache / "lock", cache / "copies/thesis/label", cache / "copies" / ("a" * 24) / "notes"]
    for file in own:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    cache.chmod(0o755)
    for call in (
        lambda: groupscore.open(students(), design=CENSUS).estimate("math"),
        lambda: groupscore.cache(clear=True),
    ):
        with pytest.raises(InputError, match="files that groupscore did not put there"):
            call()
    assert groupscore.cache().empty
    assert {file: file.read_text() for file in cache.rglob("*") if file.is_file()} == dict.fromkeys(own, "mine")
    assert cache.stat().st_mode & 0o777 == 0o755


def test_only_copies_are_removed_from_the_cache(cache):
    with Cache().using("key", "label") as copy:
        pass
    own = [cache.parent / "notes", cache / "notes", cache / "copies/notes", cache / "copies/thesis/users/notes"]
    for file in own:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    (cache / "copies" / ("a" * 24)).symlink_to(cache / "copies/thesis")
    Cache().trim()
    assert groupscore.cache(clear=True).empty
    assert not copy.folder.exists()
    assert [file.read_text() for file in own] == ["mine"] * 4


def test_a_new_copy_makes_room_for_itself(monkeypatch):
    monkeypatch.setenv("GROUPSCORE_CACHE_MB", "0")
    for seed in (1, 2):
        found = groupscore.open(students(seed), design=CENSUS).estimate("math")
        assert found.estimate[0] == pytest.approx(by_hand(students(seed)))
    assert len(groupscore.cache()) == 1


@pytest.mark.slow
def test_processes_share_a_copy(tmp_path):
    frame = students()
    command = [sys.executable, "-m", "groupscore", "estimate", saved(tmp_path, frame), "--format", "csv"]
    command += ["--set", "design.method=census", "--set", "design.weight=w", "--score"]
    scores = ["math", "art", "math"]
    running = [subprocess.Popen([*command, score], stdout=subprocess.PIPE, text=True) for score in scores]
    found = [pd.read_csv(io.StringIO(each.communicate()[0])).estimate[0] for each in running]
    assert found == pytest.approx([by_hand(frame, score) for score in scores])
    assert len(groupscore.cache()) == 1


def test_keys_that_need_the_whole_pipeline(tmp_path):
    frame = students()
    excluding = groupscore.open(frame, design=CENSUS | {"excluded": {"town": 2}})
    assert excluding.estimate("math").estimate[0] == pytest.approx(by_hand(frame[frame.town == 1]))
    groupscore.cache(clear=True)
    in_own_lake = groupscore.open(frame, design=CENSUS, lake=tmp_path / "mine")
    assert in_own_lake.estimate("math").estimate[0] == pytest.approx(by_hand(frame))
    assert (tmp_path / "mine/students").is_dir()
    assert groupscore.cache().empty


def test_no_design_is_guessed(tmp_path, caplog):
    with pytest.raises(InputError, match=r"Give `preset` \(.*or `design`.*'weight': 'w'"):
        groupscore.open(students())
    undated = shutil.copy(shared(NZL), tmp_path / "students.sav")
    with pytest.raises(InputError, match=r"preset='timss'.*'timss-2011'"):
        groupscore.open(undated)
    assert groupscore.open(undated, preset="timss-2011").settings.design.method == "jk2"
    assert groupscore.open(shared(NZL)).settings.design.method == "jk2-full"
    assert "suggests TIMSS from 2015" in caplog.text


def test_every_file_must_show_the_same_jackknife(tmp_path):
    shutil.copy(shared(NZL), tmp_path / "bsgausm8.sav")
    study = groupscore.open(tmp_path / "bsg*.sav")
    later = shutil.copy(shared(NZL), tmp_path / "bsgnzlm5.sav")
    for call in (lambda: groupscore.open(tmp_path / "bsg*.sav"), lambda: study.estimate("math", by="IDCNTRY")):
        with pytest.raises(InputError, match=r"preset timss, and that of .*bsgnzlm5.sav suggests timss-2011"):
            call()
    later.rename(tmp_path / "bsg_others.sav")
    with pytest.raises(InputError, match=r"bsg_others.sav .* does not show its year"):
        groupscore.open([tmp_path / "bsgausm8.sav", tmp_path / "bsg_others.sav"])


@pytest.mark.parametrize("own_lake", [False, True])
def test_columns_added_after_opening_are_recognised(tmp_path, own_lake):
    frame = pd.read_csv(shared("data/international/pisa2018_three_countries_perturbed.csv.gz"))
    countries = frame.pop("CNT")
    study = groupscore.open(frame, lake=tmp_path / "mine" if own_lake else None)
    study.estimate("math")
    frame["CNT"] = countries
    with pytest.raises(InputError, match="spans independent samples"):
        study.estimate("math")


def test_the_files_keys_survive_a_students_section(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for sheet, values in {"students": [1, 3], "retest": [5, 7]}.items():
            pd.DataFrame({"id": [1, 2], "w": 1, "x": values}).to_excel(book, sheet_name=sheet, index=False)
    study = groupscore.open(tmp_path / "book.xlsx", sheet="retest", students={"id": "id"}, design=CENSUS)
    assert study.estimate("x").estimate[0] == 6


def test_a_level_in_a_formula_reads_its_score():
    frame = students()
    study = groupscore.open(frame, design={"method": "srs"}, levels={"math": {"good": 500}})
    shares = (frame.filter(like="math_pv") >= 500).groupby(frame.sex).mean()
    log_odds = np.log(shares / (1 - shares)).mean(axis=1)
    assert study.regress("good ~ sex").estimate[1] == pytest.approx(log_odds[2] - log_odds[1], rel=1e-5)


def test_slips_are_named():
    study = groupscore.open(students(), design=CENSUS)
    with pytest.raises(InputError, match="Did you mean 'town'"):
        study.estimate("math", by="towm")
    with pytest.raises(InputError, match="Did you mean 'art'"):
        study.estimate("artt")
    with pytest.raises(InputError, match="erase needs a study file"):
        study.erase(where={"sex": 1})
    with pytest.raises(InputError, match="There is no file"):
        groupscore.open("absent.sav")
    with pytest.raises(InputError):
        groupscore.open([])
    assert "open" not in groupscore.__all__


def test_the_command_line_takes_a_data_file(tmp_path, capsys):
    undated = str(shutil.copy(shared(NZL), tmp_path / "students.sav"))
    main(["estimate", undated, "--score=math", "--preset=timss", "--set=students.where.ITSEX=Girl", "--format=csv"])
    rows = pd.read_csv(shared("data/international/timss2023_g8_nzl.csv.gz")).query("ITSEX == 1")
    expected = np.average(rows.filter(like="BSMMAT").mean(axis=1), weights=rows.TOTWGT)
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).estimate[0] == pytest.approx(expected)
    with pytest.raises(SystemExit):
        main(["estimate", undated, "--score=math", "--preset=timss", "--out", undated])
    assert "would be lost" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words, expected",
    [
        ("parents education", ["PARED"]),
        ("Education of the parent's", ["PARED"]),
        ("eductaion", ["PARED", "MISCED"]),
        ("girls", ["ST004"]),
        ("sex", ["ST004"]),
        ("st005", ["ST005"]),
        ("eleve", ["ST005"]),
        ("isced", ["MISCED"]),
        ("zebra", []),
    ],
)
def test_the_codebook_forgives_wording(words, expected):
    labels = {"PARED": "Parental education level", "MISCED": "Mother's highest educational level"}
    labels |= {"ST004": "Gender", "ST005": "Âge de l'élève", "PARTY": "Partner's job"}
    variables = {name: {"label": label} for name, label in labels.items()}
    variables["ST004"]["labels"] = {1: "Girl", 2: "Boy"}
    study = groupscore.open(pd.DataFrame(1, range(2), list(labels)), design={"method": "srs"}, variables=variables)
    assert list(study.variables(words).variable) == expected


def test_a_pisa_file_must_show_its_countries(caplog):
    weights = dict.fromkeys(["W_FSTUWT", *(f"W_FSTURWT{number}" for number in range(1, 81))], 1.0)
    frame = pd.DataFrame({"CNTRYID": [250, 276], **weights})
    assert groupscore.open(frame).settings.design.independent == ["CNTRYID"]
    renamed = frame.rename(columns={"CNTRYID": "Country"})
    for keys in ({}, {"preset": "pisa"}):
        with pytest.raises(InputError, match="no column 'CNT' for the country, but has Country"):
            groupscore.open(renamed, **keys)
    assert groupscore.open(renamed, design={"independent": "Country"}).settings.design.independent == ["Country"]
    groupscore.open(frame.drop(columns="CNTRYID"))
    assert "taken for one country" in caplog.text


def test_every_reader_finds_the_columns_that_earlier_calls_did_not_read(tmp_path):
    frame = students()
    study = groupscore.open(saved(tmp_path, frame), design=CENSUS)
    study.estimate("math", by="sex")
    expected = [by_hand(each, "art") for _, each in frame.groupby("town")]
    with study.explore(0) as server:
        client = Client(server)
        assert json.loads(client.get("/variables?words=town").text) == ["town"]
        table = client.table("score=art&by=town&view=table")
    assert list(table.estimate[-2:]) == pytest.approx(expected, abs=3)
    assert study.export("students").sort_values("age").age.tolist() == pytest.approx(sorted(frame.age))


def test_a_search_finds_the_categories_of_text_but_no_ids_or_rare_words(tmp_path):
    frame = students().assign(place=["Ann's cabin", *["Rural"] * 99, *["City"] * 100], ethnicity=1)
    study = groupscore.open(saved(tmp_path, frame.assign(name=[f"Bea {row}" for row in frame.id])), design=CENSUS)
    assert study.variables("rural")[["variable", "values"]].to_numpy().tolist() == [["place", "City; Rural"]]
    assert set(study.variables("city").variable) == {"place", "ethnicity"}
    assert study.variables("cabin").empty and study.variables("Bea").empty
    assert not any(study.variables("name")["values"])


@pytest.mark.parametrize("name", ["estimate", "report", "explore", "reliability", "run", "init"])
def test_only_a_trend_takes_a_file_for_each_cycle(tmp_path, capsys, name):
    out = ["--out", tmp_path / "out.html"] if name == "report" else []
    code, _, error = command(capsys, name, "2015=a.csv,2018=b.csv", *out)
    assert code and ("run needs a study file" if name == "run" else f"{name} reads one cycle") in error


def test_a_result_of_one_of_several_files_names_its_cycle():
    files = groupscore.open({2015: students(1), 2018: students(2)}, design=CENSUS, trend={"link_error": 1})
    means = files.cycle(2015).estimate("math", by="sex")
    for shown in (str(means), str(means[["estimate"]]), means._repr_html_()):
        assert "Cycle: 2015." in shown
    assert "Mean of math, by sex, 2015" in [text.get_text() for text in means.plot().texts]
    assert "Cycle: " not in str(files.trend("math"))
