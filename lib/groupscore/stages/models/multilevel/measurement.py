"""A subscale's items, put on the standard scale on which a multilevel model is fitted."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from groupscore.common import limits
from groupscore.common.arrays import Bools, Floats
from groupscore.common.errors import InputError, listing
from groupscore.engine.tables import values_of
from groupscore.irt.items import Items
from groupscore.irt.priors import ItemPriors
from groupscore.stages.analysis.published import Published
from groupscore.stages.calibrate import chance_of, item_priors
from groupscore.stages.models.latent import Latent
from groupscore.stages.published_items import PublishedItems
from groupscore.study.item_table import ItemTable

JOINT_PARAMETERS = 2_000


@dataclass(frozen=True)
class Measurement:
    """`items` and `priors` are on (theta - `mean`) / `sd`. `free` marks what a joint fit estimates.

    The score is `origin` + `unit` times that standard theta.
    """

    items: Items
    free: Bools
    priors: ItemPriors
    metric: Floats
    mean: float
    sd: float
    origin: float
    unit: float

    @classmethod
    def of(cls, published: Published, latent: Latent, joint: bool, intercept: bool) -> Measurement:
        if len(latent.subscales) > 1:
            raise InputError(
                f"A multilevel model of the item responses takes one subscale: {listing(latent.subscales)}. For "
                f"{latent.name}, use --method pv."
            )
        if not intercept:
            raise InputError("A multilevel model of the item responses needs an intercept. Leave `0 +` or `- 1` out.")
        run = PublishedItems(published)
        means, sds = (each[run.subscale(latent.subscales[0])] for each in run.distributions())
        mean, sd = float(means.mean()), float(np.sqrt(np.mean(sds**2) + means.var()))
        # Items that were held beside estimated ones tie the scale to another, so they stay held.
        estimated = (latent.estimated if latent.estimated.any() else ~latent.estimated) & joint
        free, metric = latent.items.estimable & estimated[:, None], values_of(run.table["metric"])[latent.chosen]
        limits.require_within(int(free.sum()), JOINT_PARAMETERS, "item parameters", "Use --method direct.")
        priors = ItemPriors.none(len(free))
        if joint:
            names, models = latent.items.names.tolist(), latent.items.models.tolist()
            table = ItemTable([], names, models, latent.subscales, latent.subscale_of_item, ~estimated, metric * sd)
            chance = chance_of(run.outcomes, len(run.items))[latent.chosen]
            priors = item_priors(published.settings.calibration.priors, table, chance)
        if priors.difficulty:
            priors = replace(priors, difficulty=((priors.difficulty[0] - mean) / sd, priors.difficulty[1] / sd))
        origin, unit = latent.offset + latent.slopes[0] * mean, latent.slopes[0] * sd
        return cls(latent.items.standardised(mean, sd), free, priors, metric, mean, sd, origin, unit)

    def on_theta(self, items: Items) -> Items:
        return items.standardised(-self.mean / self.sd, 1 / self.sd)
