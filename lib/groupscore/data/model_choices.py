"""What a population model chose and why, in plain words, from its row of `population_models`."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Row = dict[str, Any]

COMPONENTS, NET_SPREAD = "(components)", "net_spread"
_NO_GROUP = ("intercept", "(mean squared)")
_CLEAR = 3.0
_CLASSES = {"low_class": "scores lower", "high_class": "scores higher", "wide_class": "varies more"}
_PROMOTED_FOR = {
    "level": "a gap that the components missed",
    "profile": "a gap that differs between the subscales",
    "spread": "unequal spreads",
    "interaction": "an interaction",
}


class Effect(NamedTuple):
    """A coefficient of the shape."""

    effect: str
    variable: str
    estimate: float
    se: float


def of_set(rows: list[Row], column: str = "") -> list[Row]:
    """The models of one of `reporting_scales`, or else those of the subscales."""
    return [row for row in rows if (row.get("reporting_scales") or "") == column]


def aliased_in(row: Row) -> list[str]:
    """The predictors that were dropped. A model knows a school only by a hash, which would tell a reader nothing."""
    names = row["aliased"] or []
    return list(dict.fromkeys("a school's effect" if name.startswith("(school)=") else name for name in names))


def effects_of(row: Row) -> list[Effect]:
    return [Effect(*each) for each in json.loads(row.get("effects") or "[]")]


def clear_spreads(row: Row) -> list[Effect]:
    """The differences in spread that are at least three errors, clearest first."""
    nets = [each for each in effects_of(row) if each.effect.startswith(NET_SPREAD)]
    netted = {each.variable for each in nets}
    spreads = [*nets, *(each for each in effects_of(row) if each.effect == "spread" and each.variable not in netted)]
    clear = (each for each in spreads if each.variable not in _NO_GROUP and abs(each.estimate) >= _CLEAR * each.se)
    return sorted(clear, key=lambda each: -abs(each.estimate) / each.se)


def choices(row: Row, named: Callable[[str], str | None] = str) -> list[str]:
    """Sentences. `named` words a predictor, or gives None for one that must not be told of."""
    if row["flag"]:
        return []
    found = list(_promotions(row))
    if not effects_of(row):
        # A model of 0.1.0 may have a skew, and no effects.
        skewed = any(row.get("skewness") or [])
        return [
            *found,
            f"The residual's skewness is {_span(row['skewness'])}." if skewed else "The residual is normal.",
        ]
    spreads = clear_spreads(row)
    found += [_spread(each, name) for each in spreads if (name := named(each.variable))]
    if not spreads:
        found.append("No group's residual SD clearly differs from the others'.")
    return [*found, *_shape(row)]


def _promotions(row: Row) -> Iterator[str]:
    terms = defaultdict(list)
    for why in json.loads(row.get("promoted") or "[]"):
        terms[why["evidence"], why["test"]].append(f"{':'.join(why['term'])} (z = {why['z']:.1f})")
    for (evidence, test), own in terms.items():
        where = " across the jurisdictions" if evidence == "across" else ""
        yield f"Made a main effect, since the responses{where} show {_PROMOTED_FOR.get(test, test)}: {', '.join(own)}."


def _spread(effect: Effect, name: str) -> str:
    kind, _, subscale = effect.effect.partition("(")
    what = "SD of the residual's common factor" if kind == NET_SPREAD else "residual SD"
    what, times = f"residual SD on {subscale[:-1]}" if subscale else what, math.exp(effect.estimate)
    error = f"with an error of {times * effect.se:.2f}"
    if all("=" in part for part in effect.variable.split(":")):
        others = "what its variables alone would give" if ":" in effect.variable else "the reference group's"
        return f"The {what} of {name} is {times:.2f} times {others}, {error}."
    step = "residual SDs that the components add to the mean" if effect.variable == COMPONENTS else f"SDs of {name}"
    return f"The {what} is {times:.2f} times as large for every two {step}, {error}."


def _shape(row: Row) -> Iterator[str]:
    for name, differs in _CLASSES.items():
        if share := row.get(name):
            yield f"The shape gives about {share:.0%} of its weight to a latent class that {differs} than the rest."
    if any(map(row.get, _CLASSES)):
        yield "A class only helps to fit the distribution: it need not be a real group, nor have the size of one."
    whose = "The others' residual" if any(map(row.get, _CLASSES)) else "The residual"
    yield f"{whose} has a skewness of {_span(row['skewness'])} and an excess kurtosis of {_span(row['kurtosis'])}."
    if added := json.loads(row.get("added") or "{}"):
        listed = ", ".join(f"{name} ({gain:.1f})" for name, gain in added.items())
        yield f"Added on the evidence of the responses, with the log Bayes factor: {listed}."
    for rival in json.loads(row.get("rivals") or "[]"):
        has = f"with {' and '.join(rival['added'])}" if rival["added"] else "with no addition"
        yield f"A shape {has} fits almost as well, and gives about {rival['probability']:.0%} of the plausible values."


def _span(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{round(each, 2) + 0:.2f}" for each in (min(values), max(values))))
