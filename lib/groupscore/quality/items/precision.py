"""What a set of items on one scale can tell: its response and information functions, errors and reliabilities."""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.irt.information import expected_scores, item_information, score_variances
from groupscore.irt.items import Items
from groupscore.irt.scoring import normal_masses, summed_score_eap
from groupscore.irt.summed_scores import summed_score_probabilities
from groupscore.quality.items.moments import ratio


def functions(items: Items, theta: Floats, mean: float, sd: float) -> dict[str, Floats]:
    """At each theta. `csem_sum` is the error of the EAP of the summed score (Kolen, Zeng and Hanson, 1996)."""
    expected, information = expected_scores(items, theta).sum(axis=0), item_information(items, theta).sum(axis=0)
    chances, converted = summed_score_probabilities(items, theta), summed_score_eap(items, mean, sd)[0]
    return {
        "expected_score": expected,
        "proportion": expected / items.max_score.sum(),
        "information": information,
        "csem_raw": np.sqrt(score_variances(items, theta).sum(axis=0)),
        "csem_theta": ratio(1, np.sqrt(information)),
        "csem_sum": np.sqrt((chances * (converted[:, None] - converted @ chances) ** 2).sum(axis=0)),
    }


def reliabilities(items: Items, mean: float, sd: float) -> dict[str, float]:
    """Averages over a normal population."""
    theta = mean + sd * np.linspace(-6, 6, 121)
    masses, found = normal_masses(theta, mean, sd), functions(items, theta, mean, sd)
    true_variance = masses @ (found["expected_score"] - masses @ found["expected_score"]) ** 2
    error_variance, (_, posterior_sd, share) = masses @ found["csem_raw"] ** 2, summed_score_eap(items, mean, sd)
    return {
        "marginal_reliability": float(masses @ (found["information"] / (found["information"] + sd**-2))),
        "sum_eap_reliability": float(1 - share @ posterior_sd**2 / sd**2),
        "raw_reliability": float(true_variance / (true_variance + error_variance)),
        "sem_raw": float(np.sqrt(error_variance)),
    }
