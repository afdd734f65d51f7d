"""The one tie between the jurisdictions' models: the terms that they promote on their pooled evidence.

A model's row keeps its evidence, so a refresh reads only the jurisdictions that have changed.
"""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass, replace

from groupscore.data.model_choices import of_set
from groupscore.lake.ingested import Ingested
from groupscore.lake.lake import Lake
from groupscore.lake.runs import StageRecord, fingerprint_of
from groupscore.pipeline.condition.models import Model, ModelFitter, ModelRow, Waiting
from groupscore.population.contrasts import Term
from groupscore.population.model import Promotion
from groupscore.population.score_tests import SPREAD
from groupscore.population.selection import has_choices
from groupscore.population.shared_terms import Evidence, shared_terms, still_to_promote

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sharing:
    """The shared `terms`. By the model's name: its `evidence`, and the fingerprint of all that this was found from."""

    terms: dict[Term, Promotion]
    evidence: dict[str, list[Evidence]]
    sources: dict[str, str]
    waiting: Waiting

    @classmethod
    def of(
        cls, ingested: Ingested, fitter: ModelFitter, models: list[Model], earlier: list[StageRecord], column: str
    ) -> Sharing:
        """`earlier` are the runs of the stage, latest first, whose evidence on the set `column` may be used again."""
        specification = fitter.specification
        is_wanted = specification.selection == "across" and has_choices(specification.main, specification.components)
        if not is_wanted or len(models) == 1:
            return cls({}, {}, {}, Waiting())
        sources = {model.name: model.fingerprint for model in models}
        found = _stored(ingested.lake, earlier, sources, column)
        if due := [model for model in models if model.name not in found]:
            log.info("condition: screening the terms of %d models", len(due))
        waiting = fitter.screen(ingested, due)
        found |= waiting.evidence
        return cls(shared_terms(found.get(model.name, []) for model in models), found, sources, waiting)

    def applied(self, model: Model) -> Model:
        """The model with the shared terms that can change it. Only those enter its fingerprint."""
        shared = still_to_promote(self.terms, self.evidence.get(model.name, []))
        if not shared:
            return model
        for_spread = tuple(term for term in shared if self.terms[term].test == SPREAD)
        fingerprint = fingerprint_of(model.fingerprint, shared, for_spread)
        return replace(model, shared=shared, shared_for_spread=for_spread, fingerprint=fingerprint)

    def recorded(self, row: ModelRow) -> ModelRow:
        """The row with its evidence, and with the pooled tests as they now stand, even if its model is an old one."""
        if row["flag"] or not self.sources:
            return row
        promotions = json.loads(row["promoted"])
        for each in (each for each in promotions if each["evidence"] == "across"):
            term = tuple(each["term"])
            # A variable that is not shared itself came in with its strongest interaction.
            pooled = self.terms.get(term) or max(
                (found for pair, found in self.terms.items() if term[0] in pair), key=lambda found: found.z
            )
            each |= {"test": pooled.test, "z": round(pooled.z, 2)}
        evidence = json.dumps([vars(each) for each in self.evidence[row["model"]]], separators=(",", ":"))
        return row | {"promoted": json.dumps(promotions), "screening": evidence}


def _stored(lake: Lake, earlier: list[StageRecord], sources: dict[str, str], column: str) -> dict[str, list[Evidence]]:
    found: dict[str, list[Evidence]] = {}
    for record in earlier:
        details = record.details.get("reporting_scales", {}).get(column, {}) if column else record.details
        same = {name for name, source in details.get("screened", {}).items() if sources.get(name) == source}
        if same - found.keys():
            for row in of_set(lake.small("population_models", record).to_pylist(), column):
                if row["model"] in same and row["screening"]:
                    listed = json.loads(row["screening"])
                    found[row["model"]] = [Evidence(**each | {"term": tuple(each["term"])}) for each in listed]
    return found
