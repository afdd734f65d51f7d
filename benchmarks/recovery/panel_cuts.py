"""Do a panel's intervals cover the cut of all the panelists who might have been asked?"""

import numpy as np
from groupscore.linking.standards import panels
from groupscore.linking.standards.curves import Curves, score_points
from groupscore.simulation.assessment import AssessmentPlan, simulate_items
from groupscore.survey.intervals import t_quantile

PANELISTS, ITEMS, REPLICATIONS, CUT, SPREAD = 12, 40, 400, 0.3, 0.3


def main() -> None:
    random = np.random.default_rng(4)
    items = simulate_items(AssessmentPlan(items=ITEMS), random)
    curves = Curves(items, np.zeros(ITEMS), np.ones(ITEMS), np.zeros(ITEMS))
    item, points = score_points(items.max_score)
    pages = np.sort(curves.take(item).locations(points, np.full(len(item), 0.67)))

    def angoff(views: np.ndarray) -> panels.Cut:
        panelist, rated = np.indices((len(views), ITEMS)).reshape(2, -1)
        ratings = curves.take(rated).expected(views[panelist] + random.normal(0, 0.5, len(rated)))
        return panels.angoff(curves.take(rated), panelist, ratings)

    def bookmark(views: np.ndarray, average: str) -> panels.Cut:
        return panels.averaged(pages[np.maximum(np.searchsorted(pages, views) - 1, 0)], average)

    methods = {
        "angoff": angoff,
        "bookmark, median": lambda views: bookmark(views, "median"),
        "bookmark, mean": lambda views: bookmark(views, "mean"),
    }
    for name, method in methods.items():
        truth = method(random.normal(CUT, SPREAD, 2000)).estimate
        cuts = [method(random.normal(CUT, SPREAD, PANELISTS)) for _ in range(REPLICATIONS)]
        error, se = np.array([(cut.estimate - truth, cut.se) for cut in cuts]).T
        covered = np.abs(error) <= t_quantile(np.array(PANELISTS - 1), 0.95) * se
        print(f"{name:17} se/rmse {np.sqrt(se @ se / (error @ error)):.2f}  coverage {covered.mean():.3f}")


if __name__ == "__main__":
    main()
