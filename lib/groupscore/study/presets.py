"""The programmes' own rules and column names, as defaults that a study file may overrule. Each is a file."""

import functools
import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field

from groupscore.common.errors import InputError, suggestion
from groupscore.common.names import folded
from groupscore.study.section import OneOrMore, Section

# Under spark-submit the package may be a zip file.
FOLDER = files("groupscore.study") / "programmes"
NAMES = (
    *("naep", "timss", "timss-2011", "pirls", "pirls-2011", "epirls", "timss-advanced", "timss-advanced-2008"),
    *("pisa", "piaac", "iccs", "icils", "talis", "sses", "sses-2019", "ials", "iels", "pasec", "sea-plm", "llece"),
)
"""Of those that suit a file equally, the first is taken."""


def _compiles(expression: str) -> str:
    try:
        re.compile(expression)
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}.") from None
    return expression


FileName = Annotated[str, AfterValidator(_compiles)]
"""A regular expression for how a file's name starts."""


def is_named_like(expression: str, file: str) -> bool:
    return bool(re.match(expression, Path(file).name, re.IGNORECASE))


class Sampling(Section):
    """The design columns of one kind of a programme's files. Of each list, the first that a file has is used.

    `count` is the number of its replicates, and `reporting` its own minimums.
    """

    weight: str = ""
    replicates: OneOrMore[str] = []
    count: int | None = None
    stratum: str | None = None
    unit: str | None = None
    id: OneOrMore[str] = []
    school: OneOrMore[str] = []
    per_sample: dict[str, str] = {}
    reporting: dict[str, Any] = {}


class Scale(Section):
    """`digital_link` has c, b and a of the variance c + by + ay² that the link from paper gives a score y."""

    levels: dict[str, float] = {}
    digital_link: tuple[float, float, float] | None = None


class Score(Scale):
    """`link_errors` go by the later cycle and then the earlier. `by_file` has what depends on grade and subject.

    Scores that differ in `drawn_with` come from different conditioning models, so their values cannot be paired.
    """

    patterns: OneOrMore[str]
    drawn_with: str = ""
    link_errors: dict[int, dict[int, float]] = {}
    by_file: dict[FileName, Scale] = {}

    def scale_in(self, file: str) -> Scale:
        return next((scale for name, scale in self.by_file.items() if is_named_like(name, file)), self)


class Preset(Section):
    """`rules` are keys of a study file. The rest names columns, and applies where the file has them.

    `marks`, `years` and `files` serve only to recognise the programme. docs/programmes.md has every key.
    """

    title: str = ""
    rules: dict[str, Any] = {}
    samplings: OneOrMore[Sampling] = Field([{}], min_length=1, validate_default=True)
    scores: dict[str, Score] = {}
    country: OneOrMore[str] = []
    countries: dict[str, str] | None = None
    groups: OneOrMore[str] = []
    where: dict[str, OneOrMore[int | str]] = {}
    needs_link_error: bool = False
    link_sources: dict[int, str] = {}
    digital_years: tuple[int, int] | None = None
    marks: OneOrMore[str] = []
    years: tuple[int, int] | None = None
    files: FileName | None = None

    def score_with(self, pattern: Any) -> Score | None:
        """The score that has these columns, whatever a study calls it."""
        return next((each for each in self.scores.values() if folded(str(pattern)) in map(folded, each.patterns)), None)


@functools.cache
def shipped(name: str) -> Preset:
    return Preset.model_validate(_content(name))


def every_preset() -> dict[str, Preset]:
    return {name: shipped(name) for name in NAMES}


@functools.cache
def _content(name: str) -> dict[str, Any]:
    return written_out(yaml.load((FOLDER / f"{name}.yaml").read_bytes(), yaml.CSafeLoader), name)


def written_out(content: dict[str, Any], place: str) -> dict[str, Any]:
    """A preset's keys, over those of the shipped file that it says it is `like`."""
    own = {key: value for key, value in content.items() if key != "like"}
    if not (like := folded(str(content.get("like") or ""))):
        return own
    if like not in (known := [file.name.removesuffix(".yaml") for file in FOLDER.iterdir()]):
        raise InputError(f"{place}: `like` names no preset: '{content['like']}'. {suggestion(like, known)}")
    merged = laid_over(_content(like), own)
    return without_nulls(merged, "scores")


def laid_over(defaults: dict[str, Any], content: dict[str, Any]) -> dict[str, Any]:
    merged = dict(defaults)
    for key, value in content.items():
        both_sections = isinstance(value, dict) and isinstance(defaults.get(key), dict)
        merged[key] = laid_over(defaults[key], value) if both_sections else value
    return merged


def without_nulls(content: dict[str, Any], *sections: str) -> dict[str, Any]:
    """In these sections, whose keys are names, null removes a name."""
    return content | {
        key: {name: value for name, value in content[key].items() if value is not None}
        for key in sections
        if isinstance(content.get(key), dict)
    }
