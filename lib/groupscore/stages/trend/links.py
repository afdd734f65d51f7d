"""The `trend` stage: every link's error on each score, and what it adds to a comparison of two cycles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.common.errors import InputError
from groupscore.files.names import folded
from groupscore.lake.runs import StageRecord, digest_of, in_cycle
from groupscore.linking.link_errors import LinkErrors, of_sample, on_score
from groupscore.stages.analysis.published import Published
from groupscore.stages.trend.scaling import moments_of, scales_of
from groupscore.study.cycles import Cycles, Era

TREND = "trend"
_PUBLISH_LINK_ERRORS = ("pisa", "piaac")
_MANY = 1_000


def linking_input(cycles: Cycles) -> dict[str, str]:
    """The study's `trend` keys as a run lists them among its inputs."""
    return {"setting trend": digest_of(cycles.linking)[:12]}


def link_details(
    names: list[str], eras: list[Era], records: dict[str, StageRecord], published: Callable[[str], Published]
) -> dict[str, Any]:
    """`eras` are those that the study itself linked. Their errors are relative to the cycle `anchor`."""
    scores: dict[str, _ScoreLinks] = {}
    for era in eras:
        table = scales_of(records[in_cycle(era.base, "condition")])
        links = [records[in_cycle(name, "calibrate")].details.get("link") for name in era.cycles]
        old = records[in_cycle(era.base, "bridge")].details["moments"] if era.bridged_to else {}
        old, new = {folded(name): each for name, each in old.items()}, moments_of(published(era.base)) if old else {}
        for score, offset, slopes in zip(table.scores, *table.linear_map(), strict=True):
            found = scores.setdefault(folded(score), _ScoreLinks(names))
            if era.bridged_to and folded(score) in old:
                found.cross_bridge(era, old[folded(score)], new[score])
            elif era.bridged_to:
                found.notes[names.index(era.base)].append("no bridge for this score")
            if links[0]:
                used = [folded(name) for name, slope in zip(table.subscales, slopes, strict=True) if slope]
                by_subscale = {name: [link[name] for link in links if link] for name in used}
                found.add_common_items(era, by_subscale, offset, slopes[slopes != 0])
    return {
        "cycles": names,
        "linked": [name for era in eras for name in era.cycles],
        "anchor": (eras[0].bridged_to or eras[0].base) if eras else None,
        "scores": {name: vars(each) for name, each in scores.items()},
    }


class _ScoreLinks:
    """`links` and `own` are those of `LinkErrors`; `df` and `notes` belong to each cycle's link with the one before."""

    def __init__(self, names: list[str]) -> None:
        self.cycles, self.df = names, [_MANY] * len(names)
        self.links, self.own = np.zeros((2, 0, len(names), 2))
        self.notes: list[list[str]] = [[] for _ in names]

    def cross_bridge(self, era: Era, old: list[float], new: list[float]) -> None:
        """The new cycles take on every error of the old sample, and lose the new sample's own."""
        partner, cycles = self.cycles.index(str(era.bridged_to)), self._places(era)
        for cycle, moments in ((partner, old), (cycles[0], new)):
            if not self.own[:, cycle].any():
                more = self._more(2)
                self.own[more, cycle] = of_sample(*moments)
        self.links[:, cycles] = (self.links[:, partner] + self.own[:, partner] - self.own[:, cycles[0]])[:, None]

    def add_common_items(
        self, era: Era, subscales: dict[str, list[dict[str, Any]]], offset: float, slopes: Floats
    ) -> None:
        links, cycles = list(subscales.values()), self._places(era)
        means, sds, items = (
            np.array([[link[name] for link in each] for each in links]) for name in ("mean", "sd", "items")
        )
        deviations = [np.stack([link["deviations"] for link in each], axis=1) for each in links]
        rows = on_score(deviations, offset, slopes, means, sds)
        more = self._more(len(rows))
        self.links[more, cycles] = rows
        for place, cycle in enumerate(cycles):
            self.df[cycle] = int((items[:, place] - 1).sum())
            self.notes[cycle] += [
                f"weak link: {each[place]['items']} common items of {name}"
                for name, each in subscales.items()
                if each[place]["weak"]
            ]

    def _places(self, era: Era) -> list[int]:
        return [self.cycles.index(name) for name in era.cycles]

    def _more(self, sources: int) -> slice:
        self.links, self.own = (np.pad(each, ((0, sources), (0, 0), (0, 0))) for each in (self.links, self.own))
        return slice(-sources, None)


@dataclass(frozen=True)
class Added:
    """The variance that links add to each row, its degrees of freedom, the flags and where it came from."""

    variance: Floats
    df: float
    notes: list[str]
    source: str


def added_by_links(
    cycles: Cycles, record: StageRecord, score: str, a: str, of_a: Floats, b: str, of_b: Floats
) -> Added:
    """For a statistic in cycle a less that in the earlier cycle b, from their sensitivities (row, 2).

    A link error that the study states for the pair stands in place of the estimated one.
    """
    details, shift = record.details, ((of_a[:, 0] + of_b[:, 0]) / 2) ** 2
    found = details["scores"].get(folded(score))
    earlier, later = details["cycles"].index(b), details["cycles"].index(a)
    notes = [note for each in found["notes"][earlier + 1 : later + 1] for note in each] if found else []
    if (stated := cycles.link_error(score, a, b)) is not None:
        return Added(stated**2 * shift, np.inf, list(dict.fromkeys(notes)), "stated")
    variance, df, source = np.zeros(len(shift)), np.inf, "none"
    if found and found["links"] and {a, b} & set(details["linked"]):
        errors = LinkErrors(np.array(found["links"]), np.array(found["own"]))
        variance, df, source = (
            errors.variance(later, of_a, earlier, of_b),
            min(found["df"][earlier], found["df"][later]),
            "estimated",
        )
    # A cycle that came with its scores is tied to those linked here by its stated error against their anchor.
    outside = [name for name in (b, a) if not found or name not in details["linked"]]
    pair = outside if len(outside) == 2 else [*outside, details["anchor"]]
    if outside and pair[0] != pair[1]:
        stated = cycles.link_error(score, *pair)
        presets = {folded(cycles.settings[name].preset or "") for name in (a, b) if name in cycles.settings}
        if stated is None and presets.intersection(_PUBLISH_LINK_ERRORS) and (shift > 0).any():
            raise InputError(
                f"This programme's trends need their link error, and the study has none for {score} between {pair[0]} "
                f"and {pair[1]}. Take it from the technical report, and write trend: {{link_error: {{{score}: "
                f"{{{pair[0]}-{pair[1]}: NUMBER}}}}}}."
            )
        variance, source = variance + (stated or 0) ** 2 * shift, "stated" if stated and source == "none" else source
    return Added(variance, df, list(dict.fromkeys(notes)), source)
