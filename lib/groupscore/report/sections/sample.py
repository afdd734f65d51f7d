"""Who was assessed, and how they are weighted."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from groupscore.charts.panels import Chart, Series, Stacks
from groupscore.charts.wording import method_in_words, number
from groupscore.common.arrays import Floats
from groupscore.common.batches import Sums
from groupscore.common.errors import listing
from groupscore.engine.tables import values_of
from groupscore.report.parts import Facts, Listing, Section, Urgency, bounded
from groupscore.report.populations import population
from groupscore.report.subject import Subject
from groupscore.report.withholding import withheld_counts

_BOUNDS = (1 / 3, 2 / 3, 1.5, 3)
_BANDS = ("Under ⅓ of the mean", "⅓ to ⅔", "⅔ to 1.5 times", "1.5 to 3 times", "Over 3 times")
_UNEVEN = 3.0


def sample(subject: Subject) -> Section:
    section, ingested = Section("sample", "Sample and weights", population(subject)), subject.published.ingested
    design, samples = subject.published.stated_design, ingested.samples
    students, weight = (np.array([getattr(each, name) for each in samples], float) for name in ("students", "weight"))
    wanted = [("weights", ingested.record, ["sample", "weight"]), ("students", ingested.record, ["school"])]
    rows = ingested.lake.students(wanted if design["school"] else wanted[:1], ingested.groups())
    sums = rows.sum(partial(_spread, weight / np.maximum(students, 1)))
    found = np.array([sums.get(place, np.zeros(2 + len(_BANDS))) for place in range(len(samples))])
    squares, schools, bands = found[:, 0], found[:, 1], found[:, 2:]
    with np.errstate(invalid="ignore", divide="ignore"):
        effective = weight**2 / squares
        effect = bands.sum(axis=1) / effective

    facts = [("Students", f"{ingested.students:,}", f"weighted, {weight.sum():,.0f}")]
    if design["school"]:
        facts.append(("Schools", f"{schools.sum():,.0f}", ""))
    if len(samples) > 1:
        facts.append((subject.plural.capitalize(), f"{len(samples):,}", ""))
    replicates = subject.published.design.count
    if replicates:
        facts.append(("Replicate weights", f"{replicates:,}", method_in_words(design["method"])))
    else:
        facts.append(("Variance method", design["method"], ""))
    kish = "Kish's design effect, median" if len(samples) > 1 else "Kish's design effect"
    facts.append(("Effect of weights", number(np.nanmedian(effect), 2), kish))
    section.add(Facts(facts))
    if left_out := subject.published.left_out({}):
        section.add(f"Left out of every result: {'; '.join(f'{n:,} with {why}' for why, n in left_out.items())}.")
    if (shares := 100 * bands.sum(axis=0) / bands.sum()).max() < 100:
        series = [
            Series(name, ["Students"], [share], texts=[f"{share:.1f}"])
            for name, share in zip(_BANDS, shares, strict=True)
        ]
        title = f"Size of the weights, against the mean{f' of their {subject.noun}' if len(samples) > 1 else ''}"
        section.add(Chart(title, [[Stacks("", "Percent of students", series)]], "In percent of the students."))

    names = [
        ", ".join(subject.label(name, code) for name, code in each.values.items()) or "the sample" for each in samples
    ]
    if len(samples) > 1:
        hidden = withheld_counts(students, subject.least)
        columns = {"Students": (students, 0), **({"Schools": (schools, 0)} if design["school"] else {})}
        columns |= {"Weighted": (weight, 0), "Effect of weights": (effect, 2), "Effective students": (effective, 0)}
        cells = [
            [name, *("‡" if hidden[row] else number(values[row], places) for values, places in columns.values())]
            for row, name in enumerate(names)
        ]
        note = "Effective students allow for unequal weights, and not for clustering."
        if hidden.any():
            note += f" ‡ Fewer than {subject.least} students, or it would reveal such a count."
        section.add(bounded(Listing(subject.plural.capitalize(), [subject.noun.capitalize(), *columns], cells, note)))
    section.checked.append("the spread of the weights")
    if uneven := [name for name, each in zip(names, effect, strict=True) if each > _UNEVEN]:
        # Among many jurisdictions a few have an unlucky draw, and their standard errors say so.
        urgency = Urgency.REVIEW if np.nanmedian(effect) > _UNEVEN else Urgency.NOTE
        detail = f"Their spread alone multiplies variances by more than {_UNEVEN:g}. {_remedy(subject)}"
        section.find(urgency, f"The weights are very uneven in {listing(uneven, most=5)}", detail)
    _steps(subject, section)
    return section


def _remedy(subject: Subject) -> str:
    """For uneven weights. The steps are the run's own, in the order in which it took them."""
    kinds = [row["kind"] for row in subject.rows("ingest", "weighting") if row["jurisdiction"] is None]
    if not kinds:
        return (
            "The standard errors allow for that. The weights came with the data: a `trim` step would lessen it, but "
            "results would then differ from any that were published with them."
        )
    if "trim" not in kinds:
        return "The standard errors allow for that. A `trim` step would lessen it, at the risk of some bias."
    words = "The standard errors allow for that. The study trims already"
    if any(kind.startswith("combine") for kind in kinds):
        return f"{words}, but within each of its samples, so the differences between those remain."
    if later := kinds[len(kinds) - kinds[::-1].index("trim") :]:
        return f"{words}: a lower cap would lessen it, unless the later steps ({listing(later)}) are the cause."
    return f"{words}: a lower cap, or wider classes, would lessen it, at the risk of some bias."


def _spread(means: Floats, table: pa.Table) -> Sums:
    """A part holds whole schools of one sample, so counts of schools add. Gives squares, schools and then bands."""
    sample, weight = table["sample"][0].as_py(), values_of(table["weight"])
    bands = np.bincount(np.searchsorted(_BOUNDS, weight[weight > 0] / (means[sample] or 1)), minlength=len(_BANDS))
    schools = len(np.unique(values_of(table["school"]))) if "school" in table.column_names else 0
    return {sample: np.r_[weight @ weight, schools, bands]}


def _steps(subject: Subject, section: Section) -> None:
    steps = [row for row in subject.rows("ingest", "weighting") if row["jurisdiction"] is None]
    if not steps:
        return
    heads = ["Step", "Students", "Removed", "Changed", "Weighted", "Factors", "Effect of weights"]
    rows = [
        [
            row["kind"],
            *(number(row[name], 0) for name in ("students", "removed", "changed", "weighted_n")),
            f"{number(row['factor_min'], 2)} to {number(row['factor_max'], 2)}" if row["changed"] else "",
            number(row["design_effect"], 2),
        ]
        for row in steps
    ]
    section.add(Listing("Weighting steps", heads, rows, "The effect is Kish's, over all jurisdictions together."))
    section.checked.append("the weighting steps")
    for row in (row for row in steps if row["flag"]):
        section.find(Urgency.REVIEW, f"Weighting step {row['step']} ({row['kind']}) missed its aim", f"{row['flag']}.")
