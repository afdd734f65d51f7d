"""Bias and spread of variance components in a matrix sample with weights, and in sparse ratings."""

import logging

import groupscore
import numpy as np
import pandas as pd

SAMPLES = 100
MATRIX = {"school": 0.01, "item": 0.05, "school:student": 0.03, "school:item": 0.005, "school:student:item": 0.16}
RATINGS = {"person": 0.4, "rater": 0.05, "task": 0.03, "person:rater": 0.05, "person:task": 0.1, "rater:task": 0.02}
RATINGS["person:rater:task"] = 0.2


def matrix_sample(random):
    """40 schools of 25, each student with two neighbouring blocks of five items out of 30."""
    student, place = np.divmod(np.arange(1000 * 10), 10)
    frame = pd.DataFrame({"student": student, "school": student // 25, "item": (student % 6 * 5 + place) % 30})
    return frame.assign(weight=random.lognormal(0, 0.4, 40)[frame["school"]])


def sparse_ratings(random, persons=300, raters=20, tasks=4):
    """Two raters for each person."""
    chosen = random.random((persons, raters)).argsort(axis=1)[:, :2]
    person, turn, task = np.indices((persons, 2, tasks)).reshape(3, -1)
    return pd.DataFrame({"person": person, "rater": chosen[person, turn], "task": task})


def scored(frame, truth, random):
    levels = {effect: frame.groupby(effect.split(":")).ngroup() for effect in truth}
    return frame.assign(
        score=sum(random.normal(0, truth[e] ** 0.5, each.max() + 1)[each] for e, each in levels.items())
    )


def main():
    logging.disable(logging.INFO)
    random = np.random.default_rng(1)
    for layout, truth, design in (
        (matrix_sample, MATRIX, "(student:school) x item"),
        (sparse_ratings, RATINGS, "person x rater x task"),
    ):
        found = pd.concat(groupscore.gstudy(scored(layout(random), truth, random), design) for _ in range(SAMPLES))
        table = found.groupby("effect", sort=False).agg(
            mean=("variance", "mean"), sd=("variance", "std"), se=("se", "mean")
        )
        print(f"{design}, by {found['method'].iloc[0]}\n{table.assign(truth=list(truth.values())).round(4)}\n")


if __name__ == "__main__":
    main()
