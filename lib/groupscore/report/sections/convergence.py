"""How the fits converged. One that does not is never published."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from groupscore.charts.panels import COLOURS, Bands, Chart, Series
from groupscore.charts.wording import number
from groupscore.data.model_choices import of_set
from groupscore.report.parts import Listing, Note, Section
from groupscore.report.subject import Subject


def convergence(subject: Subject) -> Section:
    section, details = Section("convergence", "Convergence"), subject.run.stages["calibrate"].details
    subscales = {row["subscale"]: row for row in subject.rows("calibrate", "groups")}
    rows = [
        [f"Calibration of {name}", row["passes"], number(row["log_likelihood"], 1)] for name, row in subscales.items()
    ]
    models = [row for row in of_set(subject.rows("condition", "population_models")) if not row["flag"]]
    if len(models) == 1:
        rows.append(["Conditioning", models[0]["passes"], number(models[0]["log_likelihood"], 1)])
    elif models:
        passes = sorted({row["passes"] for row in models})
        rows.append(
            [f"Conditioning, {len(models):,} models", " to ".join(map(str, sorted({passes[0], passes[-1]}))), ""]
        )
    note = "The two stages scale the weights differently, so their log-likelihoods do not compare."
    section.add("Every fit converged.")
    section.add(Listing("", ["Fit", "Passes over the data", "Log-likelihood"], rows, note if len(models) == 1 else ""))
    if details.get("passes", 0) > max(row["passes"] for row in subscales.values()):
        section.add(
            Note(
                f"Linking calibrates in rounds, with a further pass after each to test for drift. The table has the "
                f"last round's passes. `groupscore run` counts them all: {details['passes']}."
            )
        )
    section.checked.append("convergence")
    for name, row in subscales.items():
        if row.get("tilt"):
            section.add(
                f"The items of {name} were calibrated with a skewness of {number(row['skewness'], 2)} and an excess "
                f"kurtosis of {number(row['kurtosis'], 2)}, on a log Bayes factor of {row['shape_evidence']:.1f} "
                "against normal ability."
            )

    by = subject.run.stages["condition"].details["by"] if models else None
    histories = {
        "Calibration": (details.get("movements", {}), details.get("tolerance")),
        "Conditioning": (
            {subject.label(by, row["model"]) if by else "": row.get("movements") for row in models},
            subject.settings.conditioning.tolerance,
        ),
    }
    panels = [
        Bands(title, "Largest move of a parameter", lines, tolerance, along="Pass", logarithmic=True)
        for title, (movements, tolerance) in histories.items()
        if (lines := _lines({name: each for name, each in movements.items() if each}))
    ]
    if panels:
        section.add(Chart("The way to convergence", [panels], "The grey line is the tolerance."))
    return section


def _lines(movements: Mapping[str, Sequence[float]]) -> list[Series]:
    if len(movements) > len(COLOURS):
        movements = {
            f"Largest in {len(movements):,} fits": list(map(max, zip_longest(*movements.values(), fillvalue=0)))
        }
    return [Series(name, range(1, len(each) + 1), each, marked=len(each) < 40) for name, each in movements.items()]
