"""What a `Shape` always learns, what it adds only on evidence, and the normal priors of both.

An SD of 0 holds a coefficient at 0. Arrays of SDs have axes (effect, reporting variable), with the intercept first.
"""

from __future__ import annotations

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.irt.tilt import PRIOR_SDS
from groupscore.population.shape import HIGH, LOW, WIDE, Effects, Reporting

# Wide enough to leave alone any group that is large enough to report.
_LEVEL, _SPREAD = 1.0, 0.4
_COVARIANCE, _OWN_SPREAD, _FAN = 0.2, 0.25, 0.15
_HUGE = 100_000
# The means and SDs of a class's effects. Shifts are on the items' metric, where 3 below the middle is about chance.
_AT_AN_END = {"odds": (-2.0, 1.5), "follows": (0.5, 0.5), "class_spread": (-0.3, 0.45), "class_skew": (0.0, 0.2)}
_OF_CLASSES = {
    LOW: _AT_AN_END | {"shift": (-1.75, 1.0)},
    HIGH: _AT_AN_END | {"shift": (1.75, 1.0)},
    WIDE: {"odds": (-2.0, 1.0), "shift": (0.0, 0.4), "follows": (1.0, 0.0), "class_spread": (0.7, 0.3)},
}
_OWN_SHIFT, _LEAST_ODDS_SD = 0.7, 0.75
# A pass costs the square of the number of coefficients, so an addition covers only the leading reporting variables.
_MOST_IN_AN_ADDITION = 200
# The responses of fewer students cannot tell bunching from chance. It may differ between so many leading groups.
_LEAST_FOR_BUNCHING, _GROUPS_BUNCHING, _BELL = 8_000, 4, 0.7
# So many groups always have a skew and tails of their own, with these SDs.
_GROUPS_SHAPED, _OF_A_GROUP = 6, np.array([0.2, 0.14])
# In a smaller group the prior would decide them, and near a floor it would strew students beyond the test.
_LEAST_WITH_A_SHAPE = 300
SCALES = (0.25, 0.5, 1.0, 2.0)

TAILS, CURVE, BUNCHING = "tails and humps", "curve", "bunching"
GROUP_SKEW, GROUP_COVARIANCE = "skew by group", "covariance by group"


def evidence(
    sds: Floats, fitted_sds: Floats, information: Floats, score: Floats, scales: Floats
) -> tuple[float, float]:
    """An addition's log Bayes factor at the best of the `scales` of its `sds`, and that scale.

    The log-likelihood is score' b - b' information b / 2. The coefficients that are fitted already are integrated out.
    """
    own, free = sds > 0, fitted_sds > 0
    sds, between = sds[own], information[np.ix_(free, own)]
    absorbed = np.linalg.solve(information[np.ix_(free, free)] + np.diag(fitted_sds[free] ** -2), between)
    values, vectors = np.linalg.eigh((information[np.ix_(own, own)] - between.T @ absorbed) * np.outer(sds, sds))
    squares = (vectors.T @ ((score[own] - absorbed.T @ score[free]) * sds)) ** 2
    variances = 1 + np.outer(scales**2, np.maximum(values, 0))
    log_factors = 0.5 * (scales[:, None] ** 2 * squares / variances - np.log(variances)).sum(axis=1)
    return float(log_factors.max()), float(scales[log_factors.argmax()])


def usual_sds(subscales: int, variables: int, all_apart: bool, students: float) -> Floats:
    """A level and a spread for every reporting variable but the square, one skew, and each subscale's SD.

    The correlations and the fan need students who took several subscales: they cannot be learnt `all_apart`.
    """
    sds = Effects.zeros(subscales, variables)
    sds["level"][:, :-1], sds["spread"][:, :-1] = _LEVEL, _SPREAD
    sds["tilt"][0, 0] = PRIOR_SDS[0]
    if not all_apart:
        sds["covariance"][:, 0], sds["fan"][0, 0] = _COVARIANCE, _FAN
    # Where subscales correlate highly, the covariance's prior would all but fix the ratios of their SDs.
    # A huge sample overrules that prior, and its fit would wander between the two, which only the priors tell apart.
    if subscales > 1 and (all_apart or students < _HUGE):
        sds["own_spread"][:, 0] = _OWN_SPREAD
    return sds.values


def prior_means(subscales: int, variables: int) -> Floats:
    means = Effects.zeros(subscales, variables)
    for side, priors in _OF_CLASSES.items():
        for name, (mean, _) in priors.items():
            means[name][side, 0] = mean
    return means.values


def class_sds(subscales: int, side: int, odds: Floats) -> Floats:
    """The class is expected to go with the variables as these `odds` say, but may do so twice as much or not at all."""
    sds = Effects.zeros(subscales, len(odds))
    if side != WIDE:
        sds["odds"][side, :-1][:_MOST_IN_AN_ADDITION] = np.hypot(_LEAST_ODDS_SD, odds[:-1][:_MOST_IN_AN_ADDITION])
        sds.own_shift(side)[:, 0] = _OWN_SHIFT * (subscales > 1)
    for name, (_, sd) in _OF_CLASSES[side].items():
        sds[name][side, 0] = sd
    return sds.values


def own_level_sds(subscales: int, reporting: Reporting) -> Floats:
    """Lets the normal fit's profiles over the subscales be fitted again, where a shape differs between subscales."""
    sds = Effects.zeros(subscales, len(reporting))
    if subscales > 1:
        sds["own_level"][:, : min(len(reporting.places), _MOST_IN_AN_ADDITION // subscales)] = _LEVEL
    return sds.values


def bunching_sds(subscales: int, reporting: Reporting, students: float) -> Floats:
    """These are not scaled: the responses see only the broad part of a hump, and would leave too little doubt."""
    sds = Effects.zeros(subscales, len(reporting))
    if students >= _LEAST_FOR_BUNCHING:
        sds["bunching"][:, [0, *reporting.groups[:_GROUPS_BUNCHING]]] = _BELL
    return sds.values


def group_shape_sds(subscales: int, reporting: Reporting, students: float) -> Floats:
    """A skew and tails for each large group, and then for the rest too."""
    sds, terms, groups = Effects.zeros(subscales, len(reporting)), len(_OF_A_GROUP), reporting.groups[:_GROUPS_SHAPED]
    shares = np.minimum(reporting.centre[groups], 1 - reporting.centre[groups])
    if len(large := groups[shares * students >= _LEAST_WITH_A_SHAPE]):
        sds["tilt"][:terms, 0], sds["tilt"][:terms, large] = PRIOR_SDS[:terms], _OF_A_GROUP[:, None]
    return sds.values


def additions(subscales: int, variables: int) -> dict[str, Floats]:
    """The SDs of coefficients that enter together, by what `export models` calls them. The data scale these SDs."""
    tails, curve, skew, covariance = (Effects.zeros(subscales, variables) for _ in range(4))
    tails["tilt"][1:, 0] = PRIOR_SDS[1:]
    curve["level"][0, -1], curve["spread"][0, -1] = 0.15, 0.15
    skew["tilt"][0, 1:-1][:_MOST_IN_AN_ADDITION] = 0.15
    if subscales > 1:
        leading = slice(1, min(variables - 1, 1 + _MOST_IN_AN_ADDITION // subscales))
        covariance["common_spread"][:, leading], covariance["own_spread"][:, leading] = 0.2, 0.15
    found = {TAILS: tails, CURVE: curve, GROUP_SKEW: skew, GROUP_COVARIANCE: covariance}
    return {name: sds.values for name, sds in found.items() if sds.values.any()}
