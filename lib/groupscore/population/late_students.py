"""Posteriors and plausible values of students who come after the fit, under its `ScoringModel`.

The draws are the run's own: a student of the run gets again what the run gave.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from groupscore.common.arrays import Bools, Floats, Ints, normal_nodes
from groupscore.common.keyed_random import Keys, key_of, scoped, uniforms
from groupscore.population.blocks import Block, ConditioningBatch, ScoredBatch, blocks_of, mean_of_schoolmates
from groupscore.population.contrasts import Categories
from groupscore.population.design import SCHOOL, with_school_variable
from groupscore.population.design_matrix import DesignMatrix
from groupscore.population.drawn_model import DrawnModel
from groupscore.population.integration import Integrand, propagation
from groupscore.population.likelihood import ItemSplines
from groupscore.population.methods import METHODS
from groupscore.population.model import Measurement, Specification
from groupscore.population.own_evidence import Marginals
from groupscore.population.plausible_values import Draws, Sampler, block_draws, sampler
from groupscore.population.scoring_model import NewSchool, ScoringModel
from groupscore.population.shaped_posterior import ShapedPosterior, mixture_moments

_SCHOOL_NODES, _SCHOOL_WEIGHTS = normal_nodes(9)


@dataclass(frozen=True)
class Schools:
    """A run's schools, by ascending key, with the `sums` of their students' provisional scores and reliabilities.

    The sums have axes (score or reliability, subscale, school). `responders` are the ascending `_enrolments`
    of the students who are in them.
    """

    keys: Ints
    sums: Floats
    responders: Keys

    @classmethod
    def of(cls, splines: ItemSplines, batch: ConditioningBatch) -> Schools:
        scored = ScoredBatch.of(splines, batch)
        keys, school = np.unique(batch.school, return_inverse=True)
        sums = [[np.bincount(school, each) for each in kind] for kind in (scored.score, scored.reliability)]
        return cls(keys, np.array(sums), np.sort(_enrolments(batch)[batch.responses.lengths > 0]))

    @classmethod
    def joined(cls, pieces: list[Schools]) -> Schools:
        """Of pieces that share no school."""
        keys, sums = np.concatenate([each.keys for each in pieces]), np.dstack([each.sums for each in pieces])
        order = np.argsort(keys)
        return cls(keys[order], sums[..., order], np.sort(np.concatenate([each.responders for each in pieces])))

    def schoolmates(self, scored: ScoredBatch, centre: Floats) -> Floats:
        """As `ScoredBatch.schoolmates`. A student who is in the school's sums is taken out of them."""
        batch, own = scored.batch, np.array([scored.score, scored.reliability])
        own *= _among(_enrolments(batch), self.responders)
        sums = self.sums[..., np.searchsorted(self.keys, batch.school)] - own
        return mean_of_schoolmates(sums[0], sums[1], centre)


@dataclass(frozen=True)
class LateModel:
    """One population model, ready to score. It has `schools` if its school effects are the schoolmates' means.

    `ranges` are the lowest and highest value of each numeric variable in the run.
    """

    model: ScoringModel
    measurement: Measurement
    specification: Specification
    schools: Schools | None = None
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    def in_new_school(self, school: Ints) -> Bools:
        if self.model.school_effects == "fixed":
            return ~np.isin(school, self.model.contrasts.codings[SCHOOL].seen)
        if self.model.school_effects == "schoolmates":
            return ~_among(school, self.schools.keys) if self.schools else np.ones(len(school), bool)
        return np.zeros(len(school), bool)

    def unseen_values(self, batch: ConditioningBatch) -> dict[str, Bools]:
        """By variable, the students with a category, or a missing value, that none of the model's own had.

        Also those with a number, such as 999 for missing, that lies further outside the run's range than that is wide.
        """
        found = {}
        for name, values in batch.variables.items():
            coding = self.model.contrasts.codings[name]
            if isinstance(values, Categories):
                found[name] = np.array([level not in coding.seen for level in [*values.levels, None]])[values.codes]
            else:
                low, high = self.ranges.get(name, (-np.inf, np.inf))
                is_far = (values < low - (high - low)) | (values > high + (high - low))
                found[name] = is_far | (np.isnan(values) & (not coding.levels))
        return {name: unseen for name, unseen in found.items() if unseen.any()}

    def draws(self, batch: ConditioningBatch, new_school: bool) -> Iterator[Draws]:
        """For a batch in any order, whose students are all in schools that are new, or all in known ones."""
        model, splines = self.model, self.measurement.splines
        scored = ScoredBatch.of(splines, batch)
        # The batch's own schoolmates only hold the place of the run's.
        blocks = blocks_of(model.contrasts, model.centre, with_school_variable(scored))
        unseen = self._unseen_predictors(batch)
        schoolmates = None
        if self.schools and model.centre is not None and not new_school:
            schoolmates = self.schools.schoolmates(scored, model.centre)
        for (part, _), block in zip(scored.slices, blocks, strict=True):
            block = block.with_products(model.products)
            predictors = np.where(unseen[:, part], model.means[:, None], block.predictors.dense())
            if schoolmates is not None and model.new_school:
                predictors[model.new_school.places] = schoolmates[:, part]
            block = replace(block, predictors=DesignMatrix.of_numbers(predictors))
            yield block_draws(self.measurement, self._sampler(new_school), self.specification, block)

    def _sampler(self, new_school: bool) -> Sampler:
        splines, drawn, method = self.measurement.splines, self.model.drawn, METHODS[self.specification.method]
        if not (new_school and (school := self.model.new_school)):
            return sampler(splines, drawn, method)
        shapes = [replace(shape, covariance=shape.covariance + school.rest) for shape in drawn.shapes]
        wider = replace(drawn, covariance=drawn.covariance + school.rest, shapes=shapes)
        return partial(_over_schools, splines, wider, school, sampler(splines, wider, method))

    def _unseen_predictors(self, batch: ConditioningBatch) -> Bools:
        """Axes (predictor, student). Such a value counts as the average, lest it pass for the reference category."""
        model = self.model
        unseen = np.zeros((len(model.means), len(batch.keys)), bool)
        for name, students in self.unseen_values(batch).items():
            unseen[model.contrasts.places(name, 0 if model.centre is None else len(model.centre))] |= students
        for place, (first, second) in enumerate(model.products, len(unseen) - len(model.products)):
            unseen[place] = unseen[first] | unseen[second]
        return unseen


def _over_schools(
    splines: ItemSplines,
    model: DrawnModel,
    school: NewSchool,
    draw: Sampler,
    block: Block,
    specification: Specification,
) -> tuple[Floats, Floats, Floats, Marginals]:
    """The mixture over the schools that a student may be in, each as likely as it makes the student's responses."""
    expected, log_weights, results = block.predictors.combined(school.of_others), [], []
    for node, weight in zip(_SCHOOL_NODES, _SCHOOL_WEIGHTS, strict=True):
        predictors = block.predictors.dense()
        predictors[school.places] = expected + node * school.axis[:, None]
        in_school = replace(block, predictors=DesignMatrix.of_numbers(predictors))
        log_weights.append(np.log(weight) + _log_likelihood(splines, model, in_school))
        results.append(draw(in_school, specification))
    probabilities = softmax(log_weights, axis=0)
    means, covariances, values, priors = zip(*results, strict=True)
    chances = uniforms(block.keys, key_of(specification.seed, "new school"), specification.draws)
    chosen = (chances > probabilities.cumsum(axis=0)[:-1, :, None]).sum(axis=0)
    moments = mixture_moments(probabilities, np.array(means), np.array(covariances))
    return *moments, np.choose(chosen.T, values), priors[len(priors) // 2]


def _log_likelihood(splines: ItemSplines, model: DrawnModel, block: Block) -> Floats:
    """Under the likeliest shape."""
    if model.shapes:
        return ShapedPosterior(splines, model.shapes[0], block).log_likelihood
    integrand = Integrand.of(splines, block, block.predictors.combined(model.coefficients), model.covariance)
    return propagation(integrand)[1].log_likelihood


def _enrolments(batch: ConditioningBatch) -> Keys:
    """A key for each student in that school."""
    return scoped(batch.keys, batch.school.view(np.uint64))


def _among(keys: Ints | Keys, ascending: Ints | Keys) -> Bools:
    return np.searchsorted(ascending, keys, "right") > np.searchsorted(ascending, keys)
