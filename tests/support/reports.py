"""A study's report as tests read it, and a study of known means."""

import html
import re

import numpy as np
import pandas as pd

from support.studies import plain_study


class Written:
    """A report's findings, and its page."""

    def __init__(self, study, folder):
        self.path = folder / "report.html"
        self.findings = study.report(self.path)
        self.page = self.path.read_text(encoding="utf-8")
        self.sections = re.findall('<section id="(.*?)"', self.page)

    def text(self, section):
        inner = re.search(f'<section id="{section}">(.*?)</section>', self.page, re.S)[1]
        return " ".join(html.unescape(re.sub("<.*?>", " ", re.sub("</span><sup>|</b>", "", inner))).split())


def supplied(folder, sizes, **keys):
    """Plausible values and no items. Group g scores 100 g + 11 and 100 g + 13 in turn, in every value."""
    group = np.repeat(np.arange(1, len(sizes) + 1), sizes)
    score = 100.0 * group + 11 + np.arange(len(group)) % 2 * 2
    students = pd.DataFrame({"group": group, "pv1": score, "pv2": score, "words": np.where(group > 1, "many", "mine")})
    labels = {code: f"G{code}" for code in range(1, len(sizes) + 1)}
    study = plain_study(
        folder, students, scores={"reading": "pv*"}, **{"variables": {"group": {"labels": labels}}} | keys
    )
    study.run()
    return study


def scored(folder, students, **keys):
    """A study that has been run, of students whose score `reading` is their column `pv1`."""
    study = plain_study(folder, students, scores={"reading": "pv*"}, **keys)
    study.run()
    return study


def crossed(sizes, names, mean):
    """So many students in each cell. Their `pv1` is 25 below and 25 above `mean(*cell)` in turn."""
    students = pd.DataFrame([cell for cell, size in sizes.items() for _ in range(size)], columns=names)
    means = [mean(*cell) for cell in students.itertuples(index=False)]
    return students.assign(pv1=np.array(means, float) + np.resize([-25, 25], len(students)))


def printed(row, places=0):
    """A command's row, as the report rounds it. A difference is that of its rounded sides."""
    is_difference = "estimate_a" in row
    value = round(row.estimate_a, places) - round(row.estimate_b, places) if is_difference else row.estimate
    return f"{value:z.{places}f} ({row.se:.{places + 1}f})".replace("-", "\N{MINUS SIGN}")
