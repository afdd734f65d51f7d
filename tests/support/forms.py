"""Scores on two simulated forms."""

import numpy as np
import pandas as pd


def two_forms(size=800, seed=1, gap=0.3, schools=40):
    """Y is easier than X, and its group abler by `gap`. Totals are of 20 items, 6 of them the anchor."""
    random = np.random.default_rng(seed)
    is_y, school = np.arange(2 * size) % 2 == 1, random.integers(schools, size=2 * size)
    theta = random.normal(gap * is_y, 1)
    anchor, own = (
        random.binomial(items, 1 / (1 + np.exp(-theta - ease))) for items, ease in ((6, 0), (14, 0.4 * is_y))
    )
    columns = {"form": np.where(is_y, "Y", "X"), "total": anchor + own, "anchor": anchor}
    return pd.DataFrame(columns | {"school": school, "sex": random.choice(["f", "m"], 2 * size)})


def both_forms(size=800, seed=1):
    random = np.random.default_rng(seed)
    theta = random.normal(size=size)
    return pd.DataFrame(
        {name: random.binomial(20, 1 / (1 + np.exp(-theta - ease))) for name, ease in (("X", 0), ("Y", 0.4))}
    )
