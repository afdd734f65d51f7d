"""Runs a Databricks notebook as on serverless compute: `python notebook.py NOTEBOOK WIDGETS_JSON FOLDER`.

Databricks' three names are supplied. What the notebook displays is saved in the folder, in order.
"""

import json
import runpy
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import matplotlib
from serverless import serverless_session


class Widgets:
    def __init__(self, given):
        self.given, self.values = given, {}

    def text(self, name, default, label):
        self.values[name] = self.given.pop(name, default)

    def dropdown(self, name, default, choices, label):
        self.text(name, default, label)
        assert default in choices and self.values[name] in choices

    def get(self, name):
        assert not self.given, f"The notebook has no widgets {list(self.given)}."
        return self.values[name]


def run(notebook, given, folder):
    spark, numbers = serverless_session(), count()
    assert type(spark).__module__ == "pyspark.sql.connect.session"

    def display(shown):
        if hasattr(type(shown), "savefig"):
            shown.savefig(folder / f"{next(numbers):02}.png")
        elif hasattr(type(shown), "toPandas"):
            shown.toPandas().to_pickle(folder / f"{next(numbers):02}.pickle")
        else:
            # Databricks shows a pandas frame by way of Spark, so it must be one that Spark can take.
            assert spark.createDataFrame(shown).columns == list(shown.columns)
            shown.to_pickle(folder / f"{next(numbers):02}.pickle")

    matplotlib.use("agg")
    runpy.run_path(notebook, {"spark": spark, "dbutils": SimpleNamespace(widgets=Widgets(given)), "display": display})


if __name__ == "__main__":
    run(sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3]))
