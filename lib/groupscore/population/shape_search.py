"""Lets a `Shape` grow where the data ask, and keeps every shape that they leave likely.

The last pass of a fit gives the evidence for every addition, so a population that needs none costs no further pass.
A latent class has no such test and doubles the cost of a pass. It is tried only where the additions show a misfit.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.population import class_starts, shape_priors
from groupscore.population.regression import RegressionFit
from groupscore.population.shape import CLASSES, HIGH, LOW, WIDE, Effects
from groupscore.population.shape_fit import ShapeFit, first_shape, maximise, with_more_free
from groupscore.population.shape_priors import BUNCHING, CURVE, GROUP_COVARIANCE, GROUP_SKEW, TAILS
from groupscore.population.updates import Problem

# The logs of the prior odds. A group's skew can fit as well as a class by strewing its students beyond the test, so it
# must win clearly.
_ODDS_AGAINST = {TAILS: 3.0, CURVE: 2.0, GROUP_COVARIANCE: 2.0, GROUP_SKEW: 7.0}
_ODDS_FOR_A_CLASS = 1.5
# Items that fit a little badly imitate slight bunching, so it needs this log Bayes factor, and so much a student.
_FOR_BUNCHING, _FOR_BUNCHING_EACH = 12.0, 0.0004
# Its prior is made wide for the sake of the errors, which is not to count against it.
_ODDS_FOR_BUNCHING = 4.0
# Taller bells than this, in the log density, are too sharp for the students' nodes.
_TALLEST_BELL = 4.0
# With this log Bayes factor an addition is fitted: it may be a rival, or the sign of a class.
_WORTH_A_FIT = 1.5
# With a skew's coefficient of this size and so many errors, the tails are fitted without evidence of their own.
_STRONG_SKEW, _CLEAR_SKEW = 0.15, 3.0
# Beside a class an addition is dear to fit and seldom matters, so it needs more evidence.
_BESIDE_A_CLASS = 3.0
# Classes are tried where the additions gain so much log-likelihood a student, short of so much that chance can hide.
_MISFIT, _HIDDEN = 0.002, 3.0
# They are also tried where the means of some students, but not most, lie too far out to show a misfit.
_LEAST_OUTLYING = 0.05
# A class's fit is given up once it is bound to end so far behind another's.
_FAR_BEHIND = 5.0
# A smaller class is no more than a tail, and a larger one has changed places with the body.
_LEAST_CLASS, _LARGEST_CLASS = 0.01, 0.6
_MOST_CLASSES = 2
# A rival has at least these odds against the best shape.
_LEAST_ODDS, _MOST_SHAPES = 0.1, 3


def fit_shape(problem: Problem, regression: RegressionFit, grows: bool) -> ShapeFit:
    """The spreads and a skew; and if the model `grows`, whatever else has the evidence, with its `rivals`."""
    start = first_shape(problem, regression)
    if not grows:
        return maximise(problem, start, start.free)
    fits = path = _grown(problem, start)
    start, passes = replace(start, shrinkage=path[0].shrinkage), path[-1].passes
    while len(start.shape.classes) < _MOST_CLASSES and _may_have_a_class(problem, path[-1]):
        paths, passes = _with_a_class(problem, start, path[-1], passes)
        before = _best(fits)
        fits = fits + [_with_gain(_best(each), before) for each in paths]
        if not paths or _best(fits) is before:
            break
        path = max(paths, key=lambda each: _best(each).evidence)
        start = path[0]
    # Bunching comes last, since it could stand in for anything else, and would do so badly.
    if _may_have_bunching(problem, fits):
        bunched = _with_bunching(problem, replace(_best(fits), passes=passes))
        passes = bunched.passes
        if _is_sound(bunched):
            fits = [*fits, bunched]
    likely = []
    for fit in _likely(fits):
        likely.append(_with_group_shapes(problem, replace(fit, passes=passes)))
        passes = likely[-1].passes
    return replace(likely[0], rivals=tuple(likely[1:]), passes=passes)


def _with_group_shapes(problem: Problem, fit: ShapeFit) -> ShapeFit:
    """A test would seldom find them, so there is none. Fitted any earlier, they would stand in for a class."""
    if not (sds := _group_shape_sds(problem, fit)).any():
        return fit
    freer = with_more_free(problem, fit, sds)
    return freer if _is_sound(freer) else replace(fit, passes=freer.passes)


def _group_shape_sds(problem: Problem, fit: ShapeFit) -> Floats:
    return shape_priors.group_shape_sds(fit.shape.effects.subscales, fit.shape.reporting, problem.effective)


def _may_have_bunching(problem: Problem, fits: list[ShapeFit]) -> bool:
    """Whether some shape clearly wants it, and the best one would have it for a rival at least."""
    is_wanted = max(fit.for_bunching for fit in fits) > max(_FOR_BUNCHING, _FOR_BUNCHING_EACH * problem.effective)
    return is_wanted and _best(fits).for_bunching + _ODDS_FOR_BUNCHING > np.log(_LEAST_ODDS)


def _with_bunching(problem: Problem, fit: ShapeFit) -> ShapeFit:
    """It records the log Bayes factor that the fit really has, which the test before it only foretold."""
    start = replace(fit, sds=fit.sds + _bunching_sds(problem, fit), prior_odds=fit.prior_odds + _ODDS_FOR_BUNCHING)
    bunched = maximise(problem, start, start.free, to_beat=fit.evidence - _FAR_BEHIND)
    gain = float(bunched.evidence - fit.evidence - _ODDS_FOR_BUNCHING)
    return replace(bunched, added=fit.added | {BUNCHING: gain})


def _bunching_sds(problem: Problem, fit: ShapeFit) -> Floats:
    return shape_priors.bunching_sds(fit.shape.effects.subscales, fit.shape.reporting, problem.effective)


def _grown(problem: Problem, fit: ShapeFit) -> list[ShapeFit]:
    """Fits, takes the addition with the most evidence, and so on. Gives every fit on the way.

    Their `added` does not yet list the classes.
    """
    additions = shape_priors.additions(fit.shape.effects.subscales, fit.sds.shape[1])
    bunching = _bunching_sds(problem, fit)
    fits: list[ShapeFit] = []
    while True:
        possible = {name: sds for name, sds in additions.items() if name not in fit.added}
        wanted = fit.sds + bunching + _group_shape_sds(problem, fit) + sum(possible.values()) > 0
        fit = maximise(problem, fit, wanted.ravel())
        if not _is_sound(fit):
            return fits
        quadratic = fit.last_pass
        found = {name: quadratic.evidence(fit, sds) for name, sds in possible.items()}
        if not fit.added and not fit.shape.classes and _is_skewed(fit):
            odds = -float(np.clip(found[TAILS][0], 0, _ODDS_AGAINST[TAILS]))
            fit = replace(fit, sds=fit.sds + possible[TAILS], added={TAILS: found[TAILS][0]}, prior_odds=odds)
            continue
        for_bunching = quadratic.evidence(fit, bunching, [1.0])[0] if bunching.any() else -np.inf
        fits.append(replace(fit, for_bunching=for_bunching))
        name = max(found, key=lambda each: found[each][0], default=None)
        if name is None or found[name][0] < (_BESIDE_A_CLASS if fit.shape.classes else _WORTH_A_FIT):
            return fits
        log_factor, scale = found[name]
        fit = replace(fit, sds=fit.sds + scale * possible[name], added=fit.added | {name: log_factor})
        fit = replace(fit, prior_odds=fit.prior_odds - _ODDS_AGAINST[name])
        if name == CURVE:
            reporting = fit.shape.reporting.with_pure_square(quadratic.products)
            fit = replace(fit, shape=replace(fit.shape, reporting=reporting))
        if name == GROUP_COVARIANCE:
            fit = _with_own_levels(fit)


def _is_sound(fit: ShapeFit) -> bool:
    has_true_classes = all(_LEAST_CLASS < share < _LARGEST_CLASS for share in fit.class_shares.values())
    return has_true_classes and bool(np.abs(fit.shape.effects["bunching"]).max() < _TALLEST_BELL)


def _is_skewed(fit: ShapeFit) -> bool:
    """A skew's one term leaves both far tails normal, which those of a skewed population are not."""
    return bool(abs(fit.shape.effects["tilt"][0, 0]) > max(_STRONG_SKEW, _CLEAR_SKEW * fit.errors["tilt"][0, 0]))


def _may_have_a_class(problem: Problem, fit: ShapeFit) -> bool:
    if not fit.shape.classes and _LEAST_OUTLYING < fit.last_pass.outlying < 0.5:
        return True
    gain = sum(fit.added.values())
    return gain > max(_MISFIT * problem.effective - _HIDDEN, _WORTH_A_FIT)


def _with_a_class(problem: Problem, plain: ShapeFit, grown: ShapeFit, passes: int) -> tuple[list[list[ShapeFit]], int]:
    """The fits of each promising class, and the count of passes.

    They start from the `plain` shape, since the additions of the `grown` one may only stand in for the class.
    """
    sides = [side for side in (LOW, HIGH) if side not in plain.shape.classes]
    starts = [(side, class_starts.at_an_end(plain.shape, side)) for side in sides]
    if GROUP_COVARIANCE in grown.added:
        spreads = grown.shape.effects, grown.last_pass.products
        starts = [(side, class_starts.within_groups(plain.shape, side, *spreads)) for side in sides] + starts
    if WIDE not in plain.shape.classes:
        starts.insert(0, (WIDE, class_starts.in_both_tails(plain.shape)))
    trials: dict[int, ShapeFit] = {}
    to_beat = -np.inf
    for side, effects in starts:
        start = replace(_with_class(plain, side, effects), passes=passes)
        trial = maximise(problem, start, start.free, to_beat=to_beat)
        passes = trial.passes
        if _is_sound(trial):
            trials[side] = _best([trial, trials.get(side, trial)])
            to_beat = max(to_beat, trial.evidence - _FAR_BEHIND)
    paths = []
    for trial in trials.values():
        if trial.evidence >= to_beat and (path := _grown(problem, replace(trial, passes=passes))):
            paths.append(path)
            passes = path[-1].passes
    return paths, passes


def _with_class(fit: ShapeFit, side: int, start: Effects) -> ShapeFit:
    sds = fit.sds + shape_priors.class_sds(start.subscales, side, start["odds"][side])
    shape = replace(fit.shape, effects=start, classes=(*fit.shape.classes, side))
    return _with_own_levels(replace(fit, shape=shape, sds=sds, prior_odds=_ODDS_FOR_A_CLASS))


def _with_own_levels(fit: ShapeFit) -> ShapeFit:
    own = shape_priors.own_level_sds(fit.shape.effects.subscales, fit.shape.reporting)
    return replace(fit, sds=np.maximum(fit.sds, own))


def _with_gain(fit: ShapeFit, before: ShapeFit) -> ShapeFit:
    """Records the log odds of its newest class, against the best shape without it."""
    earlier = {CLASSES[side]: before.added[CLASSES[side]] for side in fit.shape.classes[:-1]}
    return replace(
        fit, added=earlier | {CLASSES[fit.shape.classes[-1]]: float(fit.evidence - before.evidence)} | fit.added
    )


def _best(fits: list[ShapeFit]) -> ShapeFit:
    return max(fits, key=lambda fit: fit.evidence)


def _likely(fits: list[ShapeFit]) -> list[ShapeFit]:
    """The best shape and its rivals, with their probabilities."""
    fits = sorted(fits, key=lambda fit: -fit.evidence)[:_MOST_SHAPES]
    odds = np.exp([fit.evidence - fits[0].evidence for fit in fits])
    odds = odds[odds >= _LEAST_ODDS]
    return [replace(fit, probability=float(own / odds.sum())) for fit, own in zip(fits, odds, strict=False)]
