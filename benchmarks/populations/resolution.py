"""How much a test says of the cells that keep a bias: `python -m benchmarks.populations.resolution`.

It sets a group's true distribution against the skew-normal one that fits its responses best. Where the two give nearly
the same responses and different values, the responses of a small sample cannot choose between those values.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.stats import skewnorm

from benchmarks.populations.booklets import chances, item_table, respond
from benchmarks.populations.populations import POPULATIONS

STEP, STUDENTS, IN_A_SAMPLE = 0.05, 60_000, 2_500
GRID = np.arange(-7, 7, STEP)


def median(density):
    return np.interp(0.5, np.cumsum(density), GRID + STEP / 2)


def sd(density):
    return np.sqrt(GRID**2 @ density - (GRID @ density) ** 2)


def percent_low(density):
    return 100 * np.interp(-1, GRID + STEP / 2, np.cumsum(density))


CELLS = {"coached": median, "uneven-schools": sd, "private-schools": sd, "two-migrations": percent_low}


def skew_normal(values):
    density = skewnorm.pdf(GRID, values[2], values[0], np.exp(values[1]))
    return density / density.sum()


def compare(name, statistic) -> None:
    rng, population = np.random.default_rng(0), POPULATIONS[name]
    students, items = population.draw(rng, rng.standard_normal(2_000_000)), item_table(population)
    ability, size = students["mathematics"][students["group"] == 1], IN_A_SAMPLE * students["group"].mean()
    true = np.histogram(ability, np.r_[GRID, GRID[-1] + STEP] - STEP / 2)[0] / len(ability)
    scores = respond(rng, population, items, {"mathematics": ability[:STUDENTS]})
    likelihood = np.ones((STUDENTS, len(GRID)))
    for item in items.itertuples():
        took = ~np.isnan(scores[item.item])
        likelihood[took] *= chances(item, GRID).T[scores[item.item][took].astype(int)]

    def loss(density):
        return -size * np.log(likelihood @ density).mean()

    best = skew_normal(minimize(lambda values: loss(skew_normal(values)), [0.4, 0.2, -1.0]).x)
    lost, off = loss(best) - loss(true), statistic(best) - statistic(true)
    print(f"{name}: {lost:.1f} of log-likelihood behind in {size:,.0f} students, {statistic.__name__} off by {off:.3f}")


if __name__ == "__main__":
    for cell in CELLS.items():
        compare(*cell)
