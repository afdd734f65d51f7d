"""Commands, options and Python calls go by the same names."""

import re

import groupscore
import pytest
import typer
from groupscore.api.commands import COMMANDS
from groupscore.cli.main import _application
from support.studies import command


@pytest.fixture(scope="module")
def commands():
    return typer.main.get_command(_application([each.word for each in COMMANDS.values()])).commands


def test_every_command_is_a_call_and_is_listed_under_a_heading(commands, capsys):
    first, rest = command(capsys, "--help")[1].split("Start with these:")[1].split("More commands:")
    leading = re.findall(r"^  ([a-z-]+)  ", first, re.MULTILINE)
    others = re.findall(r"(?<=  |, )[a-z-]+(?=,|$)", rest.split("\n\n")[0], re.MULTILINE)
    assert len(leading) == 10
    assert sorted(leading + others) == sorted(commands)
    for name in (each.replace("-", "_") for each in commands):
        assert name in groupscore.__all__ or hasattr(groupscore.Study, name)


def test_every_option_has_help(commands):
    assert [(name, each.name) for name, found in commands.items() for each in found.params if not each.help] == []


def test_a_study_refuses_the_options_of_a_file(tmp_path):
    study = groupscore.Study({"students": "students.csv", "design": {"method": "srs"}}, folder=tmp_path)
    for call in (study.reliability, study.factors, study.composite):
        with pytest.raises(groupscore.InputError, match="--weight is for a plain file"):
            call(weight="w")
        with pytest.raises(groupscore.InputError, match="no key 'wher'"):
            call(wher={"sex": 1})


def test_a_mistyped_keyword_is_answered_with_the_nearest(tmp_path):
    study = groupscore.Study({"students": "students.csv", "design": {"method": "srs"}}, folder=tmp_path)
    with pytest.raises(groupscore.InputError, match="Did you mean 'tests'"):
        study.wald("y ~ x", test="x")


def test_a_choice_may_be_spelt_in_any_case(tmp_path):
    table = {"score": "x", "statistic": "SD", "pool": "Senate", "variance": " Taylor"}
    content = {"students": "students.csv", "design": {"method": "JK2 full", "weight": "w", "replicates": "r*"}}
    settings = groupscore.Study(content | {"tables": [table]}, folder=tmp_path).settings
    assert settings.design.method == "jk2-full"
    assert [getattr(settings.tables[0], key) for key in table] == ["x", "sd", "senate", "taylor"]
