"""A statistic is one module and one line. This module is such a one, checked against hand calculations."""

import importlib

import numpy as np
import pytest
from groupscore import InputError, Study
from groupscore.study.sections.results import STATISTICS
from groupscore.survey.statistics import Statistic, variance_from
from groupscore.tabulation.measures import Measure, score_of
from support.by_hand import DESIGN, clustered_sample, jackknifed, mean

LINK_ERROR = 4.0


class SdOverMean(Statistic):
    terms = ("cv",)

    def features(self, values):
        return np.stack([values, values**2], axis=-1)

    def finish(self, means):
        return np.sqrt(variance_from(means[..., :1], means[..., 1:])) / means[..., :1]


class Variation(Measure):
    title, unit, places = "coefficient of variation of {score}", "SD over mean", 3

    @classmethod
    def of(cls, published, request):
        return cls(SdOverMean(), (score_of(published, request),))


@pytest.fixture(autouse=True)
def _the_one_line(monkeypatch):
    # Its help lists the statistics when it is first imported, and would keep this one for the tests that follow.
    importlib.import_module("groupscore.analyses.estimates.options")
    monkeypatch.setitem(STATISTICS, "cv", f"{__name__}:Variation")


def cv(values, weights):
    return np.sqrt(mean((values - mean(values, weights)) ** 2, weights)) / mean(values, weights)


@pytest.fixture(scope="module")
def students():
    return {"2015": clustered_sample(1, 5), "2018": clustered_sample(2, 5)}


@pytest.fixture(scope="module")
def study(students, tmp_path_factory):
    content = {
        "cycles": {name: {"students": rows} for name, rows in students.items()},
        "design": DESIGN,
        "scores": {"score": "PV*"},
        "trend": {"link_error": {"score": {"2015-2018": LINK_ERROR}}},
    }
    study = Study(content, folder=tmp_path_factory.mktemp("cv"))
    study.run()
    return study


def test_its_estimate(students, study):
    row = study.cycle(2018).estimate("score", "CV").iloc[0]
    assert row.term == "cv"
    assert (row.estimate, row.se) == pytest.approx(jackknifed(students["2018"], cv))


def test_its_gap(students, study):
    first = students["2018"].sex.to_numpy() == 1
    row = study.cycle(2018).gap("score", "cv", a={"sex": 1}, b="all").iloc[0]
    assert (row.estimate, row.se) == pytest.approx(
        jackknifed(students["2018"], lambda y, w: cv(y, w * first) - cv(y, w))
    )


def test_its_trend_carries_the_link_error(students, study):
    (earlier, earlier_se), (later, later_se) = (jackknifed(rows, cv) for rows in students.values())
    # Adding s to every score makes it sd / (mean + s), whose slope is -cv / mean.
    slopes = [jackknifed(rows, lambda y, w: cv(y, w) / mean(y, w))[0] for rows in students.values()]
    row = study.trend("score", "cv").iloc[0]
    assert row.estimate == pytest.approx(later - earlier)
    assert row.link_error == pytest.approx(LINK_ERROR * np.mean(slopes), rel=1e-3)
    assert row.se == pytest.approx(np.sqrt(earlier_se**2 + later_se**2 + row.link_error**2))


def test_its_chart_has_its_words(study):
    figure = study.cycle(2018).estimate("score", "cv", by="sex").plot()
    words = " ".join(each.get_text() for each in figure.findobj(lambda artist: hasattr(artist, "get_text")))
    assert "Coefficient of variation of score" in words and "SD over mean" in words


def test_it_takes_no_other_statistics_options(study):
    with pytest.raises(InputError, match="`at` is for the statistic percentile, and this is cv"):
        study.cycle(2018).estimate("score", "cv", at=50)
