"""How precisely the items measure, along each scale."""

from __future__ import annotations

import numpy as np
from scipy.interpolate import PchipInterpolator

from groupscore.charts.panels import Bands, Chart, Series
from groupscore.charts.wording import decimals, number
from groupscore.data.published_items import PublishedItems
from groupscore.irt.information import item_information
from groupscore.report.parts import Listing, Section
from groupscore.report.populations import population
from groupscore.report.subject import Subject

_SDS = np.linspace(-3, 3, 49)
_MEAN, _LOW, _HIGH = (int(np.argmin(np.abs(_SDS - sds))) for sds in (0, -2, 2))


def information(subject: Subject, run: PublishedItems) -> Section:
    """Nobody takes the whole pool, so each item counts by the share of the students who met it.

    In an adaptive test that share varies along the scale. The quality stage, where it ran, has allowed for this.
    """
    quality = subject.run.stages.get("quality")
    as_taken = quality.details.get("information", {}) if quality else {}
    section = Section("information", "Information", population(subject))
    groups, answered = subject.rows("calibrate", "groups"), run.answered
    lines, cells = [], []
    for index, name in enumerate(run.subscales):
        n, means, sds = np.array(
            [[row[key] for key in ("n", "mean", "sd")] for row in groups if row["subscale"] == name and row["n"]]
        ).T
        mean = np.average(means, weights=n)
        theta = mean + np.sqrt(np.average(sds**2 + (means - mean) ** 2, weights=n)) * _SDS
        met = answered[run.subscale_of_item == index] / n.sum()
        found, scale = met @ item_information(run.of_subscale(index), theta), run.scales.scale[index]
        if quality and name in as_taken:
            found = PchipInterpolator(quality.details["nodes"], as_taken[name])(theta)
        scores, errors = run.scales.location[index] + scale * theta, abs(scale) / np.sqrt(np.maximum(found, 1e-12))
        places = decimals(errors[[_MEAN]])
        lines.append(Series(name, scores, found, marked=False))
        numbers = [scores[np.argmax(found)], *errors[[_LOW, _MEAN, _HIGH]]]
        cells.append([name, number(met.sum(), 1), *(number(each, places) for each in numbers)])
    heads = ["Subscale", "Items a student met", "Most information at"]
    heads += ["Error 2 SD below", "Error at the mean", "Error 2 SD above"]
    note = (
        "An error is one student's, in score points, from that subscale's items alone. It is large by design where "
        "each student meets few items; the standard errors of groups allow for it."
    )
    panel = Bands("", "Information about theta", lines, 0, along="Score")
    reach = "Within three standard deviations of the mean. `groupscore information STUDY` gives each form's."
    section.add(Chart("Information in the items that students at each score met", [[panel]], reach))
    section.add(Listing("Precision by subscale", heads, cells, note))
    return section
