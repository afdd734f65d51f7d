"""The `variables` command: a search of the codebook."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Annotated

from groupscore.common.names import folded
from groupscore.data.published import Published
from groupscore.data.study import OpenedStudy
from groupscore.lake.variables import BACKGROUND, DESIGN, Variable
from groupscore.results.result import Result
from groupscore.study.options import Option, Request

_FILLERS = frozenset(["a", "an", "and", "at", "by", "for", "in", "of", "on", "or", "s", "the", "to"])
_SYNONYMS = ({"sex", "gender"}, {"socioeconomic", "ses", "escs"}, {"student", "pupil"})
_SHORTEST_STEM, _LONGEST_ENDING, _ALIKE = 4, 3, 0.82
_SAME = 0.8
"""The least `_likeness` of two words that mean the same. A slip has less."""


class VariablesRequest(Request):
    """Search the names, labels and categories of the variables and scores.

    Case, accents, endings, small slips and the order of the words do not matter. The variables that have the most of
    the words are listed, the best first.

    Returns
    -------
    variable, label
        Its name, and its label if it has one.
    role
        score, background, design, item or plausible value.
    values
        Its codes and their labels. Where they were searched, also the categories of a text variable.

    Examples
    --------
    >>> study.variables("suburbs")
    """

    in_order, manual = ("words",), "open.md#find-a-variable"

    words: Annotated[str | None, Option("What to look for, in quotes. Default: list all.", argument=True)] = None

    def run(self, study: OpenedStudy) -> Result:
        headers = study.codebook()
        found = listed(*headers or _published_codebook(study))
        if self.words:
            if not headers or self.looks_past(found):
                found = with_text_values(found, [Published.of(study)])
            found = search(self.words, found)
        return Result.of(
            {
                "variable": [each.name for each in found],
                "label": [each.label for each in found],
                "role": [each.role for each in found],
                "values": list(map(_values, found)),
            }
        )

    def looks_past(self, headers: list[Variable]) -> bool:
        """Whether a data file's rows must be read, because no variable has every word in its name and labels."""
        if not (words := _wanted_words(self.words or "")):
            return False
        texts = (_words(" ".join([each.name, each.label, *each.labels.values()])) for each in headers)
        return not any(all(any(_likeness(word, each) >= _SAME for each in own) for word in words) for own in texts)


def listed(variables: Iterable[Variable], scores: Iterable[str]) -> list[Variable]:
    return [*(Variable(name, role="score") for name in scores), *variables]


def may_be_text(variable: Variable) -> bool:
    """As far as a file's header tells."""
    return variable.role in (BACKGROUND, DESIGN) and all(isinstance(code, str) for code in variable.labels)


def with_text_values(variables: list[Variable], cycles: Iterable[Published]) -> list[Variable]:
    """Each value of a text variable that may be named is its own label, unless it has one."""
    # Most searches of a data file end at its header, and start sooner without this.
    from groupscore.tabulation.text_values import nameable_values

    found = [nameable_values(cycle, [each.name for each in variables if may_be_text(each)]) for cycle in cycles]
    return [
        replace(each, labels={value: value for own in found for value in own.get(each.name, [])} | each.labels)
        for each in variables
    ]


def _values(variable: Variable) -> str:
    return "; ".join(label if code == label else f"{code} = {label}" for code, label in variable.labels.items())


def _published_codebook(study: OpenedStudy) -> tuple[list[Variable], list[str]]:
    published = Published.of(study)
    return list(published.ingested.variables), list(published.scores)


def search(text: str, variables: list[Variable]) -> list[Variable]:
    """Those that have the most of the text's words. Of equals, the one with the shorter label is first."""
    words = _wanted_words(text)
    fits = [[_fit(word, variable) for word in words] for variable in variables]
    most = max((sum(map(bool, each)) for each in fits), default=0)
    found = [(sum(fit), each) for fit, each in zip(fits, variables, strict=True) if sum(map(bool, fit)) == most > 0]
    return [each for _, each in sorted(found, key=lambda pair: (-pair[0], len(pair[1].label)))]


def _fit(word: str, variable: Variable) -> float:
    """From 0 for no match. The name counts for more than the label, and that for more than a value's label."""
    name = folded(variable.name)
    if word == name:
        return 2.0
    described = max((_likeness(word, each) for each in _words(f"{name} {variable.label}")), default=0.0)
    in_values = max((_likeness(word, each) for each in _words(" ".join(variable.labels.values()))), default=0.0)
    return max(described, in_values / 2, 0.7 if len(word) > 2 and word in name else 0.0)


@lru_cache(maxsize=2**16)
def _likeness(word: str, other: str) -> float:
    if word == other:
        return 1.0
    if any({word, other} <= alike for alike in _SYNONYMS):
        return _SAME
    # Numbers that are nearly the same are no slip: ST004 is not ST005.
    if not (word.isalpha() and other.isalpha()):
        return 0.0
    shorter = min(len(word), len(other))
    stem = next((place for place in range(shorter) if word[place] != other[place]), shorter)
    has_one_stem = stem >= _SHORTEST_STEM and shorter - stem <= min(_LONGEST_ENDING, stem - _SHORTEST_STEM)
    if has_one_stem or f"{word}s" == other or word == f"{other}s":
        return 0.9
    matcher = SequenceMatcher(None, word, other[: len(word) + 1])
    return 0.6 if shorter > _SHORTEST_STEM and matcher.quick_ratio() >= _ALIKE and matcher.ratio() >= _ALIKE else 0.0


def _wanted_words(text: str) -> frozenset[str]:
    return (_words(text) - _FILLERS) or _words(text)


def _words(text: str) -> frozenset[str]:
    letters = (each for each in unicodedata.normalize("NFKD", folded(text)) if not unicodedata.combining(each))
    return frozenset(re.findall(r"[^\W_]+", "".join(letters)))
