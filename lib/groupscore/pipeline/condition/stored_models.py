"""A `ScoringModel` as two cells of `population_models`, which every later release must be able to read.

`terms` is JSON, and has all that names a value of a variable. `arrays` is a NumPy .npz archive, with nothing pickled.
"""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from groupscore.common.arrays import Floats
from groupscore.population.contrasts import Coding, Contrasts
from groupscore.population.drawn_model import DrawnModel
from groupscore.population.model import Specification
from groupscore.population.scoring_model import NewSchool, ScoringModel
from groupscore.population.shape import Effects, Reporting, Shape

_OF_DRAWS = ("subscales", "draws", "seed", "scope", "method")
_OF_MODEL = ("means", "centre", "origin", "unit")
_OF_DRAWN = ("coefficients", "covariance", "probabilities", "narrow")
_OF_SCHOOL = ("places", "of_others", "axis", "rest")
_OF_SHAPE = ("coefficients", "covariance", "signs", "bounds", "centre")
_OF_REPORTING = ("places", "centre", "unit", "of_components", "slopes", "explained", "in_square")
_ERRORS = ("coefficient_errors", "other_errors")


def stored_cells(model: ScoringModel, specification: Specification) -> dict[str, Any]:
    drawn, contrasts = model.drawn, model.contrasts
    terms = {
        "codings": [vars(each) for each in contrasts.codings.values()],
        "main": contrasts.main,
        "components": contrasts.components,
        "products": np.array(model.products).tolist(),
        "classes": [list(map(int, shape.classes)) for shape in drawn.shapes],
        "effects": _effect_names(specification.subscales),
        **{name: getattr(specification, name) for name in _OF_DRAWS},
    }
    arrays = _named("model", model, _OF_MODEL) | _named("drawn", drawn, _OF_DRAWN)
    if model.new_school:
        arrays |= _named("school", model.new_school, _OF_SCHOOL)
    for number, shape in enumerate(drawn.shapes):
        arrays |= _named(f"shape{number}", shape, _OF_SHAPE) | {f"effects{number}": shape.effects.values}
        arrays |= _named(f"reporting{number}", shape.reporting, _OF_REPORTING)
    for name in _ERRORS:
        # These are most of the bytes, and random: single precision moves a value by 1e-8 of an SD.
        arrays[name] = np.array(getattr(drawn, name), np.float32)[..., : specification.draws]
    archive = io.BytesIO()
    np.savez_compressed(archive, **arrays)
    return {"terms": json.dumps(terms), "arrays": archive.getvalue()}


def stored_model(row: Mapping[str, Any]) -> tuple[ScoringModel, Specification]:
    """The model of a row, and as much of its specification as its draws need."""
    terms, arrays = json.loads(row["terms"]), dict(np.load(io.BytesIO(row["arrays"])))

    def fields(owner: str, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: arrays.get(f"{owner}.{name}") for name in names}

    def by_name(stored: Floats) -> Floats:
        """An effect that the release which stored these did not have is 0."""
        rows = dict(zip(terms["effects"], stored, strict=True))
        return np.array([rows.get(name, 0 * stored[0]) for name in _effect_names(terms["subscales"])])

    shapes = [
        Shape(
            **fields(f"shape{number}", _OF_SHAPE),
            reporting=Reporting(**fields(f"reporting{number}", _OF_REPORTING)),
            effects=Effects(by_name(arrays[f"effects{number}"]), len(terms["subscales"])),
            classes=tuple(classes),
        )
        for number, classes in enumerate(terms["classes"])
    ]
    errors: dict[str, Any] = {name: list(arrays[name].astype(float)) for name in _ERRORS}
    if shapes:
        errors["other_errors"] = list(map(by_name, errors["other_errors"]))
    codings = {each["name"]: Coding(**each) for each in terms["codings"]}
    model = ScoringModel(
        contrasts=Contrasts(codings, list(map(tuple, terms["main"])), list(map(tuple, terms["components"]))),
        products=tuple(map(tuple, terms["products"])),
        school_effects=row["school_effects"],
        new_school=NewSchool(**fields("school", _OF_SCHOOL)) if "school.places" in arrays else None,
        drawn=DrawnModel(shapes=shapes, **fields("drawn", _OF_DRAWN), **errors),
        **fields("model", _OF_MODEL),
    )
    return model, Specification(**{name: terms[name] for name in _OF_DRAWS})


def _effect_names(subscales: list[str]) -> list[str]:
    return Effects.zeros(len(subscales), 0).labels(subscales)


def _named(owner: str, value: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {f"{owner}.{name}": array for name in names if (array := getattr(value, name)) is not None}
