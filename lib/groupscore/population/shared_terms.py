"""The terms that every jurisdiction promotes: those too small to see in one, that would bias the average of many."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from groupscore.common.arrays import Floats
from groupscore.population.contrasts import Term
from groupscore.population.model import Promotion
from groupscore.population.score_tests import LEVEL, SPREAD, Candidate, Outcomes

# Effects on the level are the likeliest, and there are fewer of them to test.
_LEVEL_Z, _OTHER_Z = 3.0, 3.5
_MATERIAL_BIAS = 0.25


@dataclass(frozen=True)
class Evidence:
    """What one jurisdiction's students say of a term, by test and then in the order of its `groups`.

    `z` are standardised scores. `bias` is how far the jurisdiction's own model shrinks each group's gap, in errors.
    """

    term: Term
    promoted: bool
    groups: list[str]
    z: dict[str, list[float]]
    bias: dict[str, list[float]]


class Ledger:
    """Keeps each term's scores by group. A promoted term's are those from before, since nothing is left of them."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._groups: dict[Term, list[str]] = {}
        self._found: dict[Term, dict[str, tuple[Floats, Floats]]] = {}

    def note(
        self,
        candidates: Sequence[Candidate],
        outcomes: list[Outcomes],
        promoted: dict[Term, Promotion],
    ) -> None:
        for candidate in candidates if self._is_wanted else ():
            self._groups[candidate.term], found = candidate.groups, self._found.setdefault(candidate.term, {})
            for each in outcomes if candidate.term not in promoted else ():
                found |= zip(each.names, zip(*each.by_group(candidate), strict=True), strict=True)

    def evidence(self, promoted: dict[Term, Promotion]) -> list[Evidence]:
        """Rounded, to be small to store."""
        return [
            Evidence(
                term,
                term in promoted,
                self._groups[term],
                z={test: z.round(2).tolist() for test, (z, _) in found.items()},
                bias={test: (bias * (term not in promoted)).round(2).tolist() for test, (_, bias) in found.items()},
            )
            for term, found in self._found.items()
        ]


def shared_terms(jurisdictions: Iterable[Sequence[Evidence]]) -> dict[Term, Promotion]:
    """The terms with a group whose effect is both sure and material in the jurisdictions' plain average.

    Each is given with its strongest test, but with that of its spread if that is one that it passes.
    """
    found: dict[tuple[Term, str, str], list[tuple[float, float]]] = defaultdict(list)
    for evidence in (each for own in jurisdictions for each in own):
        for test, scores in evidence.z.items():
            for group, z, bias in zip(evidence.groups, scores, evidence.bias[test], strict=True):
                found[evidence.term, test, group].append((z, bias))
    shared: dict[Term, Promotion] = {}
    for (term, test, _), pairs in found.items():
        z, bias = (abs(sum(values)) / len(pairs) ** 0.5 for values in zip(*pairs, strict=True))
        is_sure = len(pairs) > 1 and z > (_LEVEL_Z if test == LEVEL else _OTHER_Z)
        if is_sure and bias > _MATERIAL_BIAS:
            passed = Promotion(term, 0, test.partition("(")[0], z, "across")
            shared[term] = max(shared.get(term, passed), passed, key=lambda each: (each.test == SPREAD, each.z))
    return shared


def still_to_promote(shared: Iterable[Term], own: Sequence[Evidence]) -> tuple[Term, ...]:
    """Those of the shared terms that can change the model with this evidence."""
    is_open = {each.term: not each.promoted for each in own}

    def is_wanted(term: Term) -> bool:
        # A pair may be shared that this jurisdiction saw no reason to test.
        return is_open.get(term, len(term) == 2 and bool(own))

    return tuple(sorted(filter(is_wanted, shared)))
