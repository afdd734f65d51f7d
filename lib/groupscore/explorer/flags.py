"""A result's flags, which are written for analysts, in a reader's words. Downloads keep them as the commands do."""

from __future__ import annotations

import re
from collections.abc import Mapping

from groupscore.charts.wording import sentence

_SIDE = re.compile(r" \([ab]\)$")
_MODEL = "the model that estimates scores from students' answers"
_WORDING = {
    r"biased by the conditioning model.*": f"read with care: {_MODEL} fits these students poorly, so this may be too "
    "high or too low",
    r"not in the conditioning model: (?P<names>.*)": f"read with care: {_MODEL} did not use {{names}}, so differences "
    "between its groups may be understated",
    r"not measured: a group of (?P<names>.*) answered no item of (?P<rest>.*)": "read with care: one group of {names} "
    "answered no question on {rest}, so its scores there are predicted",
    r"from the model alone: (?P<rest>.*)": "read with care: this is predicted rather than measured, because {rest}",
    r"leaves out (?P<rest>.*), with no plausible values": "this leaves out {rest}, which has no scores",
    r"no standard error: all students are in one sampling unit": "no standard error: all these students were sampled "
    "from one place",
}


def in_words(flag: str, titles: Mapping[str, str]) -> str:
    """A sentence for each reason, said once for the two sides of a difference. `titles` are the variables'."""
    reasons = dict.fromkeys(_SIDE.sub("", reason) for reason in flag.split("; ") if reason)
    return " ".join(f"{sentence(_reason(reason, titles))}." for reason in reasons)


def _reason(reason: str, titles: Mapping[str, str]) -> str:
    for pattern, words in _WORDING.items():
        if found := re.fullmatch(pattern, reason):
            parts = found.groupdict()
            names = " or ".join(f"'{titles.get(name, name)}'" for name in parts.get("names", "").split(", "))
            return words.format_map(parts | {"names": names})
    return reason
