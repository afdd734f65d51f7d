"""The words and numbers on a chart."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.results.wording import method_in_words as method_in_words

Asked = Mapping[str, Any]
"""`Result.asked`."""

LESS = " \N{MINUS SIGN} "
LEFT_TO_RIGHT = "\N{LEFT-TO-RIGHT MARK}"
_CALLS = {
    "dif": "DIF",
    "dstudy": "decision study",
    "equate": "equating",
    "export": "",
    "fit": "item fit",
    "gstudy": "variance components",
    "simulate": "simulation",
}


def plain(text: object) -> str:
    """Without control characters and non-characters, which no font has and XML forbids."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", " ", str(text))


def has_right_to_left(text: str) -> bool:
    """Such as Arabic or Hebrew."""
    return not text.isascii() and any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)


def left_to_right(text: object) -> str:
    """The first group of a difference stays to the left of its minus, though both are written from right to left."""
    if LESS not in (text := str(text)) or not has_right_to_left(text):
        return text
    return LEFT_TO_RIGHT + text.replace(LESS, f"{LEFT_TO_RIGHT}{LESS}{LEFT_TO_RIGHT}")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def decimals(sizes: Floats, digits: int = 2) -> int:
    """Places enough to give a typical one of these numbers about so many digits."""
    sizes = np.abs(sizes[np.isfinite(sizes) & (sizes != 0)])
    return int(np.clip(digits - 1 - math.floor(math.log10(3 * np.median(sizes))), 1, 8)) if len(sizes) else 1


def places_for(estimates: Floats, errors: Floats) -> int:
    """As many as the errors allow."""
    return decimals(errors) if (errors > 0).any() else decimals(estimates, 3)


def number(value: float | None, places: int) -> str:
    """Empty for a missing one."""
    return "" if value is None or not math.isfinite(value) else f"{value:z,.{places}f}".replace("-", LESS.strip())


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value, 3)


def with_errors(estimates: Floats, errors: Floats, starred: Any = False, rounded_to: int | None = None) -> list[str]:
    """As in 12.3 (1.4)*, to the precision that the errors allow. The error of a rounded estimate has one more place."""
    places = places_for(estimates, errors) if rounded_to is None else rounded_to
    finer = places if rounded_to is None else places + 1

    def text(estimate: float, error: float, star: bool) -> str:
        brackets = f" ({number(error, finer)})" if math.isfinite(error) else ""
        return number(estimate, places) + brackets + ("*" if star else "")

    return [text(*each) if math.isfinite(each[0]) else "" for each in np.broadcast(estimates, errors, starred)]


def unit_of(asked: Asked, differences: bool = False) -> str:
    unit = str(asked.get("unit", "Estimate"))
    if asked.get("call") == "contrast":
        return "Contrast"
    return ("Difference in percentage points" if "Percent" in unit else "Difference") if differences else unit


def sides_of(asked: Asked) -> str:
    """The groups of a gap, as its formula."""
    first = f"{asked.get('a', 'a')}{LESS}{asked.get('b', 'b')}"
    return f"({first}){LESS}({asked['c']}{LESS}{asked['d']})" if "c" in asked else first


def title_of(asked: Asked) -> str:
    call = asked.get("call", "")
    if "formula" in asked:
        subject = asked["formula"] if call == "regress" else f"{call.replace('_', ' ')}: {asked['formula']}"
    elif "subject" in asked:
        trend = "trend in the gap in the " if "a" in asked else "trend in the "
        kinds = {"gap": "gap in the ", "compare": "differences in the ", "trend": trend}
        subject = sentence(kinds.get(call, "") + asked["subject"])
    else:
        name = _CALLS.get(call, call.replace("_", " "))
        subject = sentence(": ".join(filter(None, [name, asked.get("score"), asked.get("table")])))
    endings = {"a": f", {sides_of(asked)}", "by": f", by {asked.get('by')}", "where": f" ({asked.get('where')})"}
    endings["cycle"] = f", {asked.get('cycle')}"
    return subject + "".join(text for key, text in endings.items() if key in asked)
