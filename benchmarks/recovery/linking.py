"""Bias and coverage of scale links in simulation: `python -m benchmarks.recovery.linking [STUDY]...`."""

import sys
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
from groupscore.common.batches import Held
from groupscore.linking.scales.anchored import common_persons, fixed_parameters
from groupscore.linking.scales.calibrator import Calibrator
from groupscore.linking.scales.chains import Anchors, Chain, fit_chain
from groupscore.linking.scales.constants import METHODS, Linker, transformed
from groupscore.linking.scales.growth import TERMS
from groupscore.linking.scales.samples import Sample
from groupscore.linking.scales.vertical import concurrent, separate
from groupscore.linking.scales.vertical_scores import hieronymus, thurstone
from groupscore.simulation.assessment import AssessmentPlan, simulate_items, simulate_scores
from groupscore.simulation.grades import GradesPlan, grade_items, simulate_grades
from groupscore.survey.intervals import t_quantile

SIX_GRADES = GradesPlan()
FIVE_GROUPS = GradesPlan((2_000, 500, 300, 10_000, 20_000), (0, 0.4, 0.9, 1.2, 1.6), (1, 0.9, 1.1, 1, 1.2), common=10)
LINK = np.array([1.2, 0.5])


class Record(defaultdict):
    """Errors, standard errors and degrees of freedom by line of the table."""

    def __init__(self):
        super().__init__(list)

    def add(self, line, error, se, df):
        self[line].append(np.broadcast_arrays(*np.atleast_1d(error, se, df)))

    def add_grades(self, line, scale, truth):
        for term, found in scale.terms().items():
            if term in ("growth", "sd", "effect_size"):
                self.add(f"{line}: {term}", (found.estimate - truth[term])[1:], found.se[1:], found.df[1:])
            elif term == "mean":
                self.add(f"{line}: last mean", (found.estimate - truth[term])[-1], found.se[-1], found.df[-1])

    def add_constants(self, line, estimate, se, df):
        for place, name in enumerate("AB"):
            self.add(f"{line}: {name}", (estimate - LINK)[place], se[place], np.broadcast_to(df, 2)[place])

    def show(self):
        for line, found in self.items():
            error, se, df = np.swapaxes(found, 0, 1)
            bias, covered = error.mean(axis=0), np.abs(error) < t_quantile(df, 0.95) * se
            spread, typical = np.sqrt(error.var(axis=0, ddof=1).mean()), np.sqrt((se**2).mean())
            figures = f"{len(error):5}{bias[np.argmax(np.abs(bias))]:12.3f}{spread:8.3f}{typical:8.3f}"
            print(f"{line:<42}{figures}{100 * covered.mean():9.1f}", flush=True)


def sample_of(plan, seed, items=None):
    drawn = simulate_grades(plan, seed, items)
    return Sample.of_scores(drawn.scores, drawn.students["grade"], drawn.items)


def truth_of(plan):
    mean, sd = np.array(plan.means), np.array(plan.sds)
    growth = np.r_[np.nan, np.diff(mean)]
    return {"mean": mean, "sd": sd, "growth": growth, "effect_size": growth / np.hypot(sd, np.roll(sd, 1)) * 2**0.5}


def grades(record):
    """New items and students each time."""
    for seed in range(40):
        sample = sample_of(SIX_GRADES, seed)
        for method in (concurrent, separate):
            record.add_grades(f"six grades, {method.__name__}", method(sample).scale, truth_of(SIX_GRADES))


def chain(record):
    for seed in range(30):
        record.add_grades("five groups, separate", separate(sample_of(FIVE_GROUPS, seed)).scale, truth_of(FIVE_GROUPS))


def summed_scores(record):
    """These methods define their own scales, so the truth is their result on 40 times as many students."""
    items = grade_items(SIX_GRADES, np.random.default_rng(0))
    many = [sample_of(SIX_GRADES, 1000 + seed, items) for seed in range(40)]
    population = replace(many[0], batches=Held(each.batches.batches[0] for each in many), design=None)
    for name, method in {"thurstone": thurstone, "hieronymus": lambda s: hieronymus(s, np.arange(3.0, 9))}.items():
        terms = method(population).scale.terms()
        truth = {term: terms[term].estimate for term in TERMS}
        for seed in range(100):
            record.add_grades(f"six grades, {name}", method(sample_of(SIX_GRADES, seed, items)).scale, truth)


def drifted(items, random, sd):
    """Each item moved and stretched by itself."""
    return items.standardised(random.normal(0, sd, len(items)), np.exp(random.normal(0, sd, len(items))))


def back(items):
    return transformed(items, np.array([1, -LINK[1]]) / LINK[0])


def common_items(record):
    """Twenty common items that each drift by 0.1."""
    random = np.random.default_rng(1)
    for _ in range(400):
        target = simulate_items(AssessmentPlan(items=20), random)
        anchors = {1: Anchors(back(drifted(target, random, 0.1)), target, np.arange(20))}
        for method in METHODS:
            fit = fit_chain(Chain(0, {1: 0}), anchors, Linker(method), ["Y", "X"])
            record.add_constants(method, fit.steps[1], np.linalg.norm(fit.deviations[:, 1], axis=0), fit.df(1))


def responses(record):
    """1,000 students and 40 items, of which 15 are in a bank with errors of 0.1, or 15 make the source form."""
    random, group, first = np.random.default_rng(2), np.zeros(1000, int), np.arange(40) < 15
    for _ in range(150):
        items = simulate_items(AssessmentPlan(items=40), random)
        scores = simulate_scores(items, random.normal(LINK[1], LINK[0], 1000), random)
        sample = Sample.of_scores(scores, group, drifted(items, random, 0.1))
        fit = fixed_parameters(sample, replace(Calibrator.of(items), held=first))
        found = fit.summary
        record.add_constants("fixed parameters", found.estimate, found.se, found.df)
        two_scales = items.with_values(np.where(first[:, None], back(items).values, items.values))
        found = common_persons(Sample.of_scores(scores, group, two_scales), ~first)[0].summary(np.asarray)
        record.add_constants("common persons", found.estimate, found.se, found.df)


def speed(_):
    samples = [sample_of(SIX_GRADES, seed).without_errors() for seed in range(5)]
    loose = [replace(Calibrator.of(sample.items), tolerance=0.005) for sample in samples]
    anchors = samples[0].items.take(np.arange(15))
    moved = back(drifted(anchors, np.random.default_rng(0), 0.1))
    calls = {
        "concurrent": lambda n: concurrent(samples[n]).scale,
        "concurrent, tolerance 0.005": lambda n: concurrent(samples[n], loose[n]).scale,
        "separate": lambda n: separate(samples[n]).scale,
        "thurstone": lambda n: thurstone(samples[n]).scale.terms(),
        "hieronymus": lambda n: hieronymus(samples[n], np.arange(6.0)).scale.terms(),
        "stocking-lord, 15 items": lambda n: Linker().constants(moved, anchors),
    }
    for name, call in calls.items():
        start = time.process_time()
        for number in range(len(samples)):
            call(number)
        print(f"{name:<42}{(time.process_time() - start) / len(samples):.3f} s of CPU, without errors")


STUDIES = {each.__name__: each for each in (common_items, responses, grades, chain, summed_scores, speed)}

if __name__ == "__main__":
    print(f"{'':<42}{'runs':>5}{'worst bias':>12}{'SD':>8}{'se':>8}{'covered':>9}")
    for chosen in sys.argv[1:] or STUDIES:
        STUDIES[chosen](results := Record())
        results.show()
