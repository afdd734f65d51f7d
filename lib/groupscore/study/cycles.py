"""A study of several cycles: each cycle's settings, and how the cycles are linked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

from groupscore.common import limits
from groupscore.common.errors import InputError, listing, suggestion
from groupscore.common.names import folded
from groupscore.study.loading import (
    load_settings,
    read_yaml,
    validated,
    with_full_paths,
    with_overrides,
    with_students_section,
)
from groupscore.study.origin import Origin
from groupscore.study.presets import laid_over
from groupscore.study.sections.trend import Trend
from groupscore.study.settings import Settings

CYCLES = 30
_OF_THE_WHOLE = ("name", "lake", "run", "lease_seconds", "s3_writer", "shares_erasures")
_OF_THE_TREND = ("cycles", "trend", "cycle")
_RESERVED = ("all", "previous", "none")


@dataclass(frozen=True)
class Era:
    """Cycles that common items can link. `base` takes the scale, from the cycle `bridged_to` if there is one."""

    cycles: list[str]
    base: str
    bridged_to: str | None


@dataclass(frozen=True)
class Cycles:
    """`settings` run from the earliest cycle to the latest. `chosen` is the cycle that the user asked to read."""

    settings: dict[str, Settings]
    trend: Trend
    chosen: str | None

    @property
    def names(self) -> list[str]:
        return list(self.settings)

    @property
    def linking(self) -> dict[str, Any]:
        """The keys of `trend` that a run applies. A stated link error applies when a table is made."""
        return self.trend.model_dump(exclude={"link_error"})

    def find(self, name: Any, purpose: str) -> str:
        for known in self.settings:
            if folded(known) == folded(str(name)):
                return known
        raise InputError(f"The study has no cycle '{name}' ({purpose}). Choose from: {listing(self.settings)}.")

    def eras(self) -> list[Era]:
        """The cycles that have items, cut at each bridge. The others' scores are on the scale already."""
        names, trend = self.names, self.trend
        bridges = {
            self.find(new, "trend.bridges"): self.find(old, "trend.bridges") for new, old in trend.bridges.items()
        }
        for new, old in bridges.items():
            if self.settings[new].items is None or names.index(old) >= names.index(new):
                raise InputError(
                    f"trend.bridges: {new} needs `items`, and must come after {old} in `cycles`. Write each bridge as "
                    "NEW DESIGN: OLD DESIGN."
                )
        runs: list[list[str]] = []
        for name in (name for name in names if self.settings[name].items is not None):
            if name in bridges or not runs:
                runs.append([])
            runs[-1].append(name)
        eras = [Era(cycles, cycles[0], bridges.get(cycles[0])) for cycles in runs]
        base = trend.base and self.find(trend.base, "trend.base")
        if eras and not eras[0].bridged_to and base in (None, *eras[0].cycles):
            return [Era(eras[0].cycles, base or eras[0].base, None), *eras[1:]]
        if trend.published or (base and eras and base != eras[0].bridged_to):
            raise InputError(
                "trend.base and trend.published are for a cycle that has `items` and comes before any bridge. A cycle "
                "with only `scores` keeps them as they are."
            )
        return eras

    def link_error(self, score: str, a: str, b: str) -> float | None:
        """The error that the study states for comparing these two cycles."""
        given: Any = self.trend.link_error
        keys = set(map(folded, (score, f"{a}-{b}", f"{b}-{a}")))
        while isinstance(given, dict):
            given = next((value for key, value in given.items() if folded(key) in keys), None)
        return None if given is None else float(given)

    def check_link_errors(self, scores: list[str]) -> None:
        """A mistyped key would silently leave an error out."""
        known = [*scores, *(f"{a}-{b}" for a, b in permutations(self.settings, 2))]
        given = self.trend.link_error if isinstance(self.trend.link_error, dict) else {}
        for key in [*given, *(key for inner in given.values() if isinstance(inner, dict) for key in inner)]:
            if folded(key) not in map(folded, known):
                raise InputError(f"trend.link_error: '{key}' is no score or pair of cycles. {suggestion(key, known)}")


def has_cycles(content: Mapping[str, Any], overrides: Mapping[str, Any]) -> bool:
    return "cycles" in content or any(key.split(".")[0] == "cycles" for key in overrides)


def load_cycles(
    content: Mapping[str, Any],
    overrides: Mapping[str, Any],
    folder: Path,
    source: str,
    file: Path | None = None,
    open_table: Callable[[str], Any] | None = None,
) -> Cycles:
    """The study's other keys serve every cycle. A cycle's own keys overrule them, and the overrides both."""
    within = {key: value for key, value in overrides.items() if key.startswith("cycles.") and key.count(".") > 1}
    outer = {key: value for key, value in overrides.items() if key.split(".")[0] in (*_OF_THE_TREND, *_OF_THE_WHOLE)}
    shared = {key: value for key, value in overrides.items() if key not in outer}
    whole = {key: _text_keys(value) if key in _OF_THE_TREND else value for key, value in content.items()}
    whole = with_overrides(whole, {key: value for key, value in outer.items() if key not in within}, folder)
    entries, trend, chosen = (_text_keys(whole.pop(key, None)) for key in _OF_THE_TREND)
    identity = {key: whole[key] for key in _OF_THE_WHOLE if whole.get(key) is not None}
    settings = {}
    for name in in_order(entries, source):
        own, place = _own_content(entries[name], folder, f"{source}, cycle {name}")
        prefix = f"cycles.{name}."
        its = {key.removeprefix(prefix): within.pop(key) for key in list(within) if key.startswith(prefix)}
        merged = with_overrides(
            laid_over(with_students_section(whole), with_students_section(own)), shared | its, folder
        )
        merged |= identity | {"cycle": name}
        settings[name] = load_settings({"name": "trend"} | merged, folder, place, open_table).coming_from(
            Origin.of(merged, folder, file)
        )
    cycles = Cycles(settings, validated(Trend, trend or {}, f"{source}: trend"), None)
    for key in within:
        raise InputError(f"Cannot set {key}: there is no such cycle. Choose from: {listing(settings)}.")
    cycles.eras()
    return Cycles(settings, cycles.trend, None if chosen is None else cycles.find(chosen, "`cycle`"))


def in_order(entries: Any, source: str) -> list[str]:
    """Years are sorted; other names keep the order that they were given in."""
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{source}: `cycles` gives each cycle's study file, as in {{2015: a.yaml, 2018: b.yaml}}.")
    limits.require_within(len(entries), CYCLES, "cycles", "Leave out the oldest.")
    names = set(map(folded, entries))
    if len(names) < len(entries) or names & {"", *_RESERVED} or any(":" in name for name in names):
        raise InputError(
            f"{source}: each of the `cycles` needs a name of its own, with no colon, and other than "
            f"{listing(_RESERVED)}."
        )
    return sorted(entries, key=int) if all(name.isdecimal() for name in entries) else list(entries)


def _own_content(entry: Any, folder: Path, place: str) -> tuple[dict[str, Any], str]:
    if isinstance(entry, str | Path):
        file = folder / Path(entry).expanduser()
        entry, place = with_full_paths(read_yaml(file), file.parent), str(file)
    if not isinstance(entry, dict) or entry.keys() & {"cycles", "trend", "waves"}:
        raise InputError(
            f"{place}: a cycle is the path of a study file, or its keys, without `cycles`, `trend` or `waves`."
        )
    return {key: value for key, value in entry.items() if key not in _OF_THE_WHOLE}, place


def _text_keys(value: Any) -> Any:
    """YAML reads a year as a number."""
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else value
