"""The peer's fitted items for the classic data sets."""

import numpy as np
from groupscore.irt.items import Items

_MODELS = {"rasch": "Rasch", "2pl": "2PL", "grm": "GRM", "gpcm": "GPCM"}


def peer_items(case):
    rows = case["values"]["items"]
    values = np.array([[row["a"], *row["d"], 0] for row in rows], float)
    models = np.array([_MODELS[case["id"].split("-")[1]]] * len(rows))
    return Items(np.array([row["item"] for row in rows]), models, np.array([len(row["d"]) for row in rows]), values)


def mixed_items():
    """One item of each shape."""
    d = np.array([[0, 0, 0], [0, 0, 0], [0.8, -0.8, 0], [1, 0.1, -1.1], [0, 0, 0]])
    models, slope = ["3PL", "2PL", "GPCM", "GRM", "3PL"], np.array([1.9, 0.7, 1.1, 1.5, 2.6])
    b, c = np.array([0.4, -1, 0.2, -0.3, 1.6]), np.array([0.2, 0, 0, 0, 0.25])
    return Items.from_published(list("ABCDE"), models, np.array([1, 1, 2, 3, 1]), slope, b, c, d)
