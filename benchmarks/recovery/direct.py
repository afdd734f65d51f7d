"""Bias and errors of direct and joint estimation in simulation: `python -m benchmarks.recovery.direct`."""

import numpy as np
from groupscore.irt.priors import ItemPriors
from groupscore.irt.responses import Responses
from groupscore.models.direct.distribution import Levels, Percentiles
from groupscore.models.direct.estimator import Estimator, Joint
from groupscore.models.direct.on_arrays import fit_arrays
from groupscore.simulation.assessment import METRIC, AssessmentPlan, simulate_items, simulate_scores
from scipy.optimize import brentq
from scipy.stats import norm

REPLICATIONS, SCHOOLS, SCHOOL_SIZE, ITEMS = 200, 80, 20, 20
COEFFICIENTS, SD, CORRELATION, BETWEEN = np.array([-0.2, 0.4, 0.3]), 0.85, 0.8, 0.15


def sample(items, subscale, random):
    school = np.arange(SCHOOLS * SCHOOL_SIZE) // SCHOOL_SIZE
    x = np.column_stack([school**0, random.random(len(school)) < 0.5, random.normal(size=len(school))])
    root = np.linalg.cholesky([[1, CORRELATION], [CORRELATION, 1]])
    between, within = random.normal(size=(2, SCHOOLS))[:, school], random.normal(size=(2, len(school)))
    theta = x @ COEFFICIENTS + SD * root @ (np.sqrt(BETWEEN) * between + np.sqrt(1 - BETWEEN) * within)
    scores = np.hstack([simulate_scores(items.take(subscale == k), theta[k], random) for k in (0, 1)])
    responses = Responses.from_matrix(np.where(random.random(scores.shape) < 0.2, np.nan, scores), items.categories)
    return responses, x, random.lognormal(0, 0.3, SCHOOLS)[school], school


def main():
    random, subscale = np.random.default_rng(7), np.arange(ITEMS) * 2 // ITEMS
    items = simulate_items(AssessmentPlan(items=ITEMS, models=(("3PL", 0.3), ("2PL", 0.4), ("GPCM", 0.3))), random)
    priors = ItemPriors(items.guesses, np.full(ITEMS, METRIC), items.guessing, guessing_weight=25)
    score = items, subscale, ["a", "b"], 0.0, np.full(2, 0.5)
    sd = SD * np.sqrt((1 + CORRELATION) / 2)
    groups = norm(COEFFICIENTS[0] + np.array([0, COEFFICIENTS[1]]), np.hypot(sd, COEFFICIENTS[2]))
    truth = dict(zip(["intercept", "group", "slope"], COEFFICIENTS, strict=True))
    truth |= {"correlation(a, b)": CORRELATION, "residual_sd": sd, "At or above cut": 100 * groups.sf(1).mean()}
    truth |= {"p10": brentq(lambda point: groups.cdf(point).mean() - 0.1, -5, 5)}
    truth |= {f"a({items.names[0]})": items.slope[0] / METRIC, f"b({items.names[0]})": items.difficulty[0]}
    estimators = {
        "direct, Taylor": Estimator(*score, statistic=Percentiles((10,))),
        "direct, jackknife": Estimator(*score, statistic=Levels({"cut": 1})),
        "joint, Taylor": Estimator(*score, Joint(np.zeros(ITEMS, bool), priors, True), Percentiles((10,))),
    }
    fits = {name: [] for name in estimators}
    for _ in range(REPLICATIONS):
        responses, x, weight, school = sample(items, subscale, random)
        jackknife = weight[:, None] * (1 + np.kron(np.eye(SCHOOLS // 2), [[1], [-1]]))[school]
        for name, estimator in estimators.items():
            fit = fit_arrays(estimator, responses, x, weight, school, jackknife if "jackknife" in name else None)
            fits[name].append((fit.estimate, fit.se))
    print("| Fit | Term | Truth | Bias | Its Monte Carlo error | SE / spread |\n|---|---|---|---|---|---|")
    for name, estimator in estimators.items():
        for term, (estimates, errors) in zip(
            [*list(truth)[:3], *estimator.further_terms], np.transpose(fits[name], (2, 1, 0)), strict=True
        ):
            if term in truth:
                bias, spread = estimates.mean() - truth[term], estimates.std(ddof=1)
                ratio, error = np.sqrt(np.mean(errors**2)) / spread, spread / np.sqrt(REPLICATIONS)
                print(f"| {name} | {term} | {truth[term]:.3f} | {bias:.3f} | {error:.3f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
