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
