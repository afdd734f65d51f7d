import numpy as np
import pandas as pd
import pytest
from groupscore import InputError, Study, init
from scipy.linalg import hadamard
from support.shared import shared
from support.studies import command


@pytest.mark.parametrize(
    ("file", "preset", "method", "rows"),
    [
        ("naep-primer/M36NT2PM.dat.gz", "naep", "jk2", 16_915),
        ("naep-primer/M36NC2PM.dat.gz", None, "srs", 682),
        ("international/bcgirlm7.sav", "timss", "jk2-full", 149),
        ("international/btmnzlm7.sav", None, "srs", 410),
        ("international/pisa2003_nld.csv.gz", "pisa", "fay", 3992),
        ("international/pisa2015_tur.csv.gz", "pisa", "fay", 5895),
        ("international/pisa2018_three_countries_perturbed.csv.gz", "pisa", "fay", 1269),
        ("international/timss2011_aus_twn_items.csv", None, "srs", 1769),
        ("international/timss2011_g4_aut.csv.gz", "timss-2011", "jk2", 4668),
        ("international/timss2019_g4_tur.csv.gz", "timss", "jk2-full", 4028),
        ("international/timss2023_g8_nzl.sav", "timss", "jk2-full", 3930),
        ("classic-irt/lsat6.csv", None, "srs", 1000),
    ],
)
def test_the_draft_runs_and_says_what_it_assumed(tmp_path, caplog, file, preset, method, rows):
    text = init(shared(f"data/{file}"), tmp_path / "study.yaml")
    assert caplog.records[0].message.split()[:6] == text.partition("\n# ")[2].split()[:6]
    study = Study.load(tmp_path / "study.yaml")
    study.run()
    assert (study.settings.preset, study.settings.design.method, len(study.export("weights"))) == (preset, method, rows)


@pytest.mark.parametrize(
    ("name", "preset", "sure"),
    [
        ("asgautm5.csv", "timss-2011", True),
        ("BSGAUTM6.csv", "timss", True),
        ("asgautb1.csv", "timss-2011", True),
        ("asgautb7.csv", "timss", True),
        ("asgauta5.csv", "timss", True),
        ("asgautr3.csv", "pirls-2011", True),
        ("asgautr4.csv", "pirls", True),
        ("students.csv", "timss", False),
    ],
)
def test_the_ieas_cycle_is_read_from_the_name(tmp_path, name, preset, sure):
    (tmp_path / name).write_text("TOTWGT,JKZONE,JKREP\n1,1,1\n")
    text = init(tmp_path / name)
    assert (f"\npreset: {preset}\n" in text, "CHECK" not in text) == (True, sure)


def test_replicates_of_no_known_programme_wait_for_their_method(tmp_path, capsys):
    rng = np.random.default_rng(1)
    columns = ["wgt", "RW1", "RW2", "RW3", "math_pv1", "math_pv2"]
    students = pd.DataFrame(rng.uniform(1, 2, (20, 6)), columns=columns)
    students[columns[1:4]] = students[["wgt"]].to_numpy() * np.tile([[2, 0, 2], [0, 2, 0]], (10, 1))
    students.rename_axis("student_id").to_csv(tmp_path / "data.csv")
    code, text, notes = command(capsys, "init", tmp_path / "data.csv")
    assert (code, "CHOOSE design.method" in notes) == (0, True)
    (tmp_path / "undecided.yaml").write_text(text)
    with pytest.raises(InputError, match="`method` is missing"):
        Study.load(tmp_path / "undecided.yaml")
    assert command(capsys, "init", tmp_path / "data.csv", "--method", "brr", "--out", tmp_path / "s.yaml")[0] == 0
    study = Study.load(tmp_path / "s.yaml")
    study.run()
    mean = np.average(students[columns[-2:]].mean(axis=1), weights=students["wgt"])
    assert study.export("estimates")[["score", "estimate"]].values.tolist() == [["math", pytest.approx(mean)]]
    assert (study.settings.students.id, study.settings.design.replicates) == ("student_id", "RW*")


def test_the_draft_knows_our_own_columns_and_says_when_a_method_lacks_them(tmp_path):
    (tmp_path / "data.csv").write_text("weight,stratum,variance_stratum,unit\n1,1,1,1\n")
    assert "  stratum: variance_stratum\n  unit: unit\n" in init(tmp_path / "data.csv", method="jk2")
    (tmp_path / "data.csv").write_text("weight,stratum\n1,1\n")
    assert "CHOOSE the design's columns" in init(tmp_path / "data.csv", method="jk2")


def test_a_study_file_is_never_replaced(tmp_path):
    (tmp_path / "data.csv").write_text("y\n1\n")
    (tmp_path / "study.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        init(tmp_path / "data.csv", tmp_path / "study.yaml")
    assert (tmp_path / "study.yaml").read_text() == "mine"


def replicated_error(students, weight, replicates, multiplier):
    full, *others = (np.average(students.age, weights=students[each]) for each in [weight, *replicates])
    return np.sqrt(multiplier * ((others - full) ** 2).sum())


def test_adjustment_factors_are_not_replicates(tmp_path):
    random, zone, half = np.random.default_rng(1), np.arange(80) // 4 + 1, np.arange(80) % 2
    students = pd.DataFrame({"age": random.normal(14, 1, 80), "TOTWGTS": random.uniform(10, 40, 80)})
    students = students.assign(WGTADJ1S=1.1, WGTADJ2S=1.0, WGTADJ3S=1.2, JKZONES=zone, JKREPS=half)
    replicates = {f"SRWGT{h}": students.TOTWGTS * np.where(zone == h, 2 * half, 1) for h in range(1, 21)}
    expected = replicated_error(students.assign(**replicates), "TOTWGTS", replicates, 1)
    for name, frame in {"supplied": students.assign(**replicates), "built": students}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        init(tmp_path / f"{name}.csv", tmp_path / f"{name}.yaml", method="jk2")
        (study := Study.load(tmp_path / f"{name}.yaml")).run()
        assert study.estimate("age").se[0] == pytest.approx(expected)


def test_adjusted_replicates_are_replicates(tmp_path):
    pd.DataFrame({f"adjwgt{number or ''}": [1.5, 2] for number in range(21)}).to_csv(tmp_path / "a.csv", index=False)
    init(tmp_path / "a.csv", tmp_path / "a.yaml", method="jk2")
    assert Study.load(tmp_path / "a.yaml").settings.design.replicates == "adjwgt*"


def test_a_dataframes_draft_takes_the_weight_that_the_replicates_average_to(tmp_path):
    random, school = np.random.default_rng(1), np.arange(140) // 10
    teachers = pd.DataFrame({"age": random.normal(40, 8, 140), "schwgt": random.uniform(3, 30, 14)[school]})
    teachers["tchwgt"] = teachers.schwgt * random.uniform(1, 6, 14)[school]
    factors = 1 + 0.5 * hadamard(8)[:, 1 + school // 2] * (2 * (school % 2) - 1)
    replicates = {f"trwgt{r}": teachers.tchwgt * each for r, each in enumerate(factors, 1)}
    teachers = teachers.assign(**replicates)
    assert "students=frame" in init(teachers, tmp_path / "study.yaml", method="fay")
    (study := Study.load(tmp_path / "study.yaml", {"design.fay": 0.5}, students=teachers)).run()
    assert study.estimate("age").se[0] == pytest.approx(replicated_error(teachers, "tchwgt", replicates, 1 / 2))


def test_a_programmes_dataframe_gets_its_preset(tmp_path):
    students = pd.DataFrame({"IDSTUD": range(4), "TOTWGT": 1.0, "JKZONE": [1, 1, 2, 2], "JKREP": [0, 1, 0, 1]})
    init(students, tmp_path / "study.yaml")
    settings = Study.load(tmp_path / "study.yaml", students=students).settings
    assert (settings.preset, settings.students.id) == ("timss", "IDSTUD")


def test_the_draft_finds_names_with_spaces_and_lists_the_numbers_to_declare(tmp_path):
    (tmp_path / "a.csv").write_text("Student ID,State,Final Wt,sex,ses,books,M01,M02\n1,NV,2,F,-0.5,3,0,1\n")
    text = " ".join(init(tmp_path / "a.csv", method="srs").replace("#", "").split())
    assert "id: Student ID" in text and "add `jurisdiction: State`" in text
    assert "They are: ses, books, M*." in text
