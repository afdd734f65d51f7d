"""Makes text ready for matplotlib: in fonts that have its letters, wrapped and never cut, and in reading order."""

from __future__ import annotations

import logging
import math
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import matplotlib

from groupscore.charts.fonts import Fonts
from groupscore.charts.panels import Bands, Chart
from groupscore.charts.wording import LEFT_TO_RIGHT, LESS, has_right_to_left, left_to_right, plain

log = logging.getLogger(__name__)

SIZE = 9
"""Of ordinary text, in points."""
_LINE_SPACING, _ROOM_FOR_HINTING = 1.25, 1.04
_RIGHT_TO_LEFT = "\N{RIGHT-TO-LEFT MARK}"
_PLACES_TO_BREAK = (r"(?<= )(?![^()]{0,30}\))", r"(?<= )", r"(?<=[-_/,:])")
"""Between words outside short parentheses, between any words, and within one. Each is tried if the last fails."""
_NEVER_FIRST = "\N{IDEOGRAPHIC COMMA}\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH COMMA}\N{FULLWIDTH RIGHT PARENTHESIS}"


class Label(NamedTuple):
    """Text to draw as it is, and its size in inches."""

    text: str
    width: float
    height: float


class Lettering:
    """For one chart. `stays_text` is for SVG, whose viewer joins and orders the letters."""

    def __init__(self, chart: Chart, stays_text: bool = False) -> None:
        # From 3.11 on, matplotlib joins and orders them too.
        self._reorders = not stays_text and matplotlib.__version_info__ < (3, 11)
        letters = {letter for text in set(_texts(chart)) for letter in self._drawn(plain(text))}
        if self._reorders and "Mc" in map(unicodedata.category, letters):
            log.warning("This matplotlib misplaces the vowels of scripts such as Devanagari. Use 3.11, or save an SVG.")
        self._fonts = Fonts(letters)
        self.families = self._fonts.families

    def __call__(self, text: object, inches: float = math.inf, size: float = SIZE, bold: bool = False) -> Label:
        """A difference that needs several lines starts one at its minus."""
        words, scale = plain(text), _ROOM_FOR_HINTING * size / 72
        room, lines = inches / scale, [words] if words else []
        if self._width(words, bold) > room:
            lines = [
                line for side in re.split(f" (?={LESS.lstrip()})", words) for line in self._wrapped(side, room, bold)
            ]
        if has_right_to_left(words):
            lines = [_direction_of(words) + left_to_right(line) for line in lines]
        width = max((self._width(line, bold) for line in lines), default=0)
        return Label("\n".join(map(self._drawn, lines)), width * scale, len(lines) * _LINE_SPACING * size / 72)

    def _width(self, text: str, bold: bool) -> float:
        return sum(self._fonts.width(letter, bold) for letter in text)

    def _wrapped(self, text: str, room: float, bold: bool) -> list[str]:
        lines = [""]
        for piece in self._pieces(text, room, bold, _PLACES_TO_BREAK):
            if lines[-1] and self._width(lines[-1] + piece.rstrip(), bold) > room:
                lines.append("")
            lines[-1] += piece
        return [line.strip() for line in lines if line.strip()]

    def _pieces(self, text: str, room: float, bold: bool, places: tuple[str, ...]) -> Iterator[str]:
        if self._width(text.rstrip(), bold) <= room:
            yield text
        elif places:
            for part in re.split(places[0], text):
                yield from self._pieces(part, room, bold, places[1:])
        else:
            yield from _letters_with_their_marks(text)

    def _drawn(self, line: str) -> str:
        if not (self._reorders and has_right_to_left(line)):
            return line
        from bidi import get_display

        ordered = str(get_display(_arabic_joiner().reshape(line)))
        return "".join(letter for letter in ordered if unicodedata.category(letter) != "Cf")


def _texts(chart: Chart) -> Iterator[str]:
    yield from (chart.title, chart.note)
    for panel in chart.panels:
        yield from (panel.title, panel.label)
        yield from (panel.along, *panel.stops) if isinstance(panel, Bands) else map(str, panel.groups)
        for series in panel.series:
            yield from (series.name, *series.texts, *series.notes)


def _direction_of(text: str) -> str:
    """The mark that gives each line the direction of the whole, which is that of its first letter."""
    first = next(kind for kind in map(unicodedata.bidirectional, left_to_right(text)) if kind in ("L", "R", "AL"))
    return LEFT_TO_RIGHT if first == "L" else _RIGHT_TO_LEFT


def _letters_with_their_marks(text: str) -> list[str]:
    found: list[str] = []
    for letter in text:
        if found and (unicodedata.category(letter).startswith("M") or letter in _NEVER_FIRST):
            found[-1] += letter
        else:
            found.append(letter)
    return found


@cache
def _arabic_joiner() -> Any:
    """Few fonts have the ligature of a whole word."""
    from arabic_reshaper import ArabicReshaper

    return ArabicReshaper({"ARABIC LIGATURE ALLAH": False})
