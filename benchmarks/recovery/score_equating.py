"""Do equated scores' standard errors match their spread, and cover the population's conversion?

The population's conversion is the same method's without smoothing, so smoothing's bias counts against it.
"""

import sys
from dataclasses import replace

import numpy as np
from groupscore.linking.equipercentile import percentile_ranks, proportions
from groupscore.linking.observed.counts import ANCHOR, SINGLE_GROUP, Counts, Layout, ScoreRange, margin_of
from groupscore.linking.observed.methods import METHODS, Recipe, fit
from groupscore.simulation.assessment import AssessmentPlan, simulate_items, simulate_scores

OWN_ITEMS, ANCHOR_ITEMS, POPULATION = 28, 12, 100_000
CONDITIONS = [
    ("equivalent-groups", "mean", None, 50),
    ("equivalent-groups", "circle-arc", None, 50),
    ("equivalent-groups", "linear", None, 1000),
    ("equivalent-groups", "equipercentile", None, 1000),
    ("equivalent-groups", "equipercentile", (6, 6, 1), 1000),
    ("equivalent-groups", "kernel", "aic", 1000),
    ("single-group", "linear", None, 1000),
    ("single-group", "equipercentile", None, 1000),
    ("anchor", "nominal-weights", None, 50),
    ("anchor", "tucker", None, 1000),
    ("anchor", "levine", None, 1000),
    ("anchor", "chained-linear", None, 1000),
    ("anchor", "frequency-estimation", None, 1000),
    ("anchor", "frequency-estimation", (6, 6, 1), 1000),
    ("anchor", "chained-equipercentile", None, 1000),
    ("anchor", "chained-kernel", (6, 6, 1), 1000),
]


def counts_of(layout: Layout, tables: np.ndarray) -> Counts:
    table, row, column = np.nonzero(tables)
    return Counts(layout, table, row, column, 0 * row, 0 * row, np.tile(tables[table, row, column], (3, 1)) * 1.0)


def population(design: str) -> Counts:
    random, top = np.random.default_rng(1), OWN_ITEMS + ANCHOR_ITEMS
    items = simulate_items(AssessmentPlan(items=top + OWN_ITEMS, models=(("3PL", 1.0),)), random)
    layout = Layout(
        design, ("X", "Y"), ScoreRange(0, top), ScoreRange(0, top), ScoreRange(0, ANCHOR_ITEMS * (design == ANCHOR))
    )
    tables = np.zeros((len(layout.axes), *map(len, layout.axes[0])))
    for table in range(len(tables)):
        scores = simulate_scores(items, random.normal(0.25 * table * (design == ANCHOR), 1, POPULATION), random)
        totals, anchor = (
            (scores[:, :top].sum(axis=1), scores[:, OWN_ITEMS:].sum(axis=1)),
            scores[:, OWN_ITEMS:top].sum(axis=1),
        )
        np.add.at(tables[table], totals if design == SINGLE_GROUP else (totals[table], anchor * (design == ANCHOR)), 1)
    return counts_of(layout, tables)


def main(replications: int = 300) -> None:
    random, populations = (
        np.random.default_rng(2),
        {design: population(design) for design in {each[0] for each in CONDITIONS}},
    )
    for design, name, smoothing, size in CONDITIONS:
        everyone, recipe, errors, ses = populations[design], Recipe(METHODS[name], smoothing=smoothing), [], []
        truth = fit(everyone, replace(recipe, smoothing=None)).equating.equated
        middle = np.flatnonzero(np.abs(percentile_ranks(margin_of(everyone.tables, (0, 0))) - 0.5) < 0.48)
        for _ in range(replications):
            tables = [
                random.multinomial(size, proportions(each.ravel())).reshape(each.shape) for each in everyone.tables
            ]
            found = fit(counts_of(everyone.layout, np.array(tables)), recipe)
            errors.append((found.equating.equated - truth)[middle])
            ses.append(found.se[middle])
        ratio = np.sqrt(np.mean(np.square(ses)) / np.var(errors, axis=0).mean())
        print(
            f"{design:18} {name:23} smoothing {smoothing!s:10} n {size:5}  rmse "
            f"{np.sqrt(np.mean(np.square(errors))):.2f}  se/sd {ratio:.2f}  coverage "
            f"{np.mean(np.abs(errors) < 1.96 * np.array(ses)):.3f}"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
