"""Finds installed fonts for the letters that matplotlib's own lacks, such as Chinese."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from matplotlib import font_manager, get_data_path, rcParams
from matplotlib.ft2font import FT2Font, LoadFlags

from groupscore.common.errors import listing

log = logging.getLogger(__name__)

_SIZE, _FIXED_POINT = 100, 2**16
_WIDEST_BOX = 1.15
_OF_CJK = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL", "BOPOMOFO")


class Fonts:
    """The user's font families, and after them as few others as give these letters."""

    def __init__(self, letters: set[str]) -> None:
        self.families: list[str] = list(rcParams["font.family"])
        self._widths: dict[tuple[str, bool], float] = {}
        lacking = {each for each in letters if unicodedata.category(each) != "Cf" and not self._font_of(each, False)}
        offers = list(_offers(lacking)) if lacking else []
        while any(offer.letters & lacking for offer in offers):
            best = max(offers, key=lambda offer: (len(offer.letters & lacking), offer.is_plain, "Sans" in offer.name))
            self.families.append(_registered(best))
            lacking -= best.letters
        if lacking:
            log.warning(
                "No installed font has %s, so the chart may show boxes. Install one that does, such as %s.",
                listing(sorted(lacking), most=5),
                listing(sorted(_noto_fonts(lacking)), most=4) or "one of the Noto fonts",
            )

    def width(self, letter: str, bold: bool) -> float:
        """As a share of the font's size."""
        if (letter, bold) not in self._widths:
            width = _WIDEST_BOX
            if font := self._font_of(letter, bold):
                font.set_size(_SIZE, 72)
                width = font.load_char(ord(letter), LoadFlags.NO_HINTING).linearHoriAdvance / _FIXED_POINT / _SIZE
            self._widths[letter, bold] = width
        return self._widths[letter, bold]

    def _font_of(self, letter: str, bold: bool) -> FT2Font | None:
        for family in self.families:
            wanted = font_manager.FontProperties(family=[family], weight="bold" if bold else "normal")
            font = font_manager.get_font(font_manager.findfont(wanted))
            if font.get_char_index(ord(letter)):
                return font
        return None


def _noto_fonts(letters: set[str]) -> set[str]:
    """The Noto fonts are named by script, and so are the letters of the scripts that have no capitals."""
    scripts = {unicodedata.name(each, "").partition(" ")[0] for each in letters if unicodedata.category(each) == "Lo"}
    return {"Noto Sans " + ("CJK" if each in _OF_CJK else each.title()) for each in scripts if each}


class _Offer(NamedTuple):
    path: str
    name: str
    is_plain: bool
    letters: set[str]


def _offers(lacking: set[str]) -> Iterator[_Offer]:
    """What each font has of these letters. matplotlib's list alone would miss a font installed since its first use."""
    paths = {*font_manager.findSystemFonts(), *(entry.fname for entry in font_manager.fontManager.ttflist)}
    # The other fonts that come with matplotlib are for mathematics.
    for path in sorted(path for path in paths if not path.startswith(get_data_path()) or "DejaVu" in Path(path).name):
        try:
            font = FT2Font(path)
        except (OSError, RuntimeError):
            continue
        # A font of last resort has a box for every letter.
        if font.scalable and "LastResort" not in font.family_name.replace(" ", ""):
            letters = {each for each in lacking if font.get_char_index(ord(each))}
            yield _Offer(path, f"{font.family_name} {font.style_name}", font.style_name in ("Regular", "Book"), letters)


def _registered(offer: _Offer) -> str:
    """Under a name of its own, so that it serves for both weights and the user's charts never get it by chance."""
    name, known = f"{offer.name} for groupscore", font_manager.fontManager.ttflist
    if not any(entry.name == name for entry in known):
        known += [font_manager.FontEntry(offer.path, name=name, weight=each, size="scalable") for each in (400, 700)]
    return name
