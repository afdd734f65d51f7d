"""The calibration repeated under each replicate weight, for `conditioning.refit_replicates`."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from groupscore.common.errors import ConvergenceError, InputError
from groupscore.common.progress import counted
from groupscore.data.item_results import distributions_from, items_from, tilts_from
from groupscore.data.unique_items import UNIQUE_ITEMS
from groupscore.engine.tables import matrix_of, values_of
from groupscore.irt.items import Items
from groupscore.irt.setup import fitted_items
from groupscore.lake.ingested import Ingested
from groupscore.lake.runs import StageRecord
from groupscore.pipeline.calibrate import Calibrate, CalibrationData
from groupscore.population.refits import TIGHTENING
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)


def require_replicates(settings: Settings) -> None:
    design = settings.design
    if design.method in ("srs", "census"):
        raise InputError(
            f"conditioning.refit_replicates needs replicate weights, and design.method is {design.method}."
        )
    if design.independent:
        raise InputError(
            "conditioning.refit_replicates is for one sample: independent samples reuse replicate numbers, so a "
            "replicate would move them all at once. Run them as studies of their own, or use `regress --method joint`."
        )


def recalibrated(settings: Settings, table: ItemTable, ingested: Ingested, calibration: StageRecord) -> list[Items]:
    """The items under the full weight and then under each replicate, started from the run's own.

    A subscale with no held item is linked back to the full sample's items. Otherwise every replicate would have mean 0
    and SD 1, and the mean of the whole sample would seem to have no error. A subscale has a tilt in every
    replicate or in none, as in the run.
    """
    from groupscore.models.direct.free_items import Link

    lake, stage, count = ingested.lake, Calibrate(settings, table), len(ingested.details["multipliers"][0])
    if stage.fingerprint({"ingest": ingested.record}) != calibration.fingerprint:
        raise InputError("conditioning.refit_replicates cannot repeat a calibration that spans cycles. Leave it out.")
    if UNIQUE_ITEMS in calibration.tables:
        raise InputError("conditioning.refit_replicates cannot repeat a calibration with unique items. Leave it out.")
    stored, groups = lake.small("items", calibration), lake.small("groups", calibration)
    items = items_from(stored)[0]
    if table.held.all():
        return [items] * (1 + count)
    chosen = [table.subscale_of_item == index for index in range(len(table.subscales))]
    (means, sds), sizes = distributions_from(groups), groups["n"].to_numpy().reshape(len(chosen), -1)
    data = CalibrationData.read(ingested, table, settings.calibration)
    setup = replace(data.setup, tolerance=data.setup.tolerance * TIGHTENING)
    scales = [
        replace(start, items=items.take(own), means=mean, sds=sd, placed=True, tilt=tilt)
        for start, own, mean, sd, tilt in zip(data.scales, chosen, means, sds, tilts_from(groups), strict=True)
    ]
    rows = data.rows(weights=["weight", "replicates"])

    found, links = [], dict[int, Link]()
    for replicate in counted(range(1 + count), "calibrations"):
        log.info("condition: calibrating again, replicate %d of %d", replicate, count)
        examinees = data.examinees(rows.map(partial(_reweighted, replicate, count)))
        try:
            fits = setup.calibrate(examinees, scales, table.subscale_of_item, data.group_names)
        except (InputError, ConvergenceError) as error:
            raise type(error)(f"In replicate {replicate}: {error}") from None
        finally:
            lake.engine.release()
        if replicate == 0:
            # The full sample's items start the replicates, which are linked to them over all groups together.
            scales, shares = [fit.scale for fit in fits], sizes / sizes.sum(axis=1, keepdims=True)
            centre = (shares * means).sum(axis=1)
            spread = np.sqrt((shares * (sds**2 + (means - centre[:, None]) ** 2)).sum(axis=1))
            answered = [stored["n"].to_numpy()[own] for own in chosen]
            links = {
                k: Link.to(each.items, answered[k], centre[k], spread[k])
                for k, each in enumerate(scales)
                if not each.has_origin
            }
        for k, link in links.items():
            fits[k] = replace(fits[k], scale=replace(fits[k].scale, items=link.applied(fits[k].scale.items)))
        found.append(fitted_items(fits, table.subscale_of_item))
    return found


def _reweighted(replicate: int, count: int, table: pa.Table) -> pa.Table:
    weight = matrix_of(table["replicates"], count)[:, replicate - 1] if replicate else values_of(table["weight"])
    return table.drop_columns(["weight", "replicates"]).append_column("weight", [weight])
