"""From the options to a family of regressions, and its fit."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from groupscore.analyses.regression.fitting.group_fits import GroupFits
from groupscore.analyses.regression.fitting.specification import Specification
from groupscore.analyses.regression.formula.parser import parse_formula
from groupscore.analyses.regression.formula.variables import categorical_outcome
from groupscore.analyses.regression.options import FamilyOptions
from groupscore.common.errors import InputError
from groupscore.common.names import folded
from groupscore.data.published import Published
from groupscore.survey.regression.absorbed import Absorbed
from groupscore.survey.regression.categorical import Multinomial, Ordinal
from groupscore.survey.regression.iterated import Logistic, Robust
from groupscore.survey.regression.least_squares import LeastSquares
from groupscore.survey.regression.model import Family
from groupscore.survey.regression.quantile import LinearisedQuantile, Quantile

OF_CATEGORIES = ("ordinal", "multinomial")
OF_LOG_ODDS = ("logistic", *OF_CATEGORIES)


def family_specification(published: Published, options: FamilyOptions) -> Specification:
    family = options.chosen_family
    if family == "minimax":
        raise InputError("A minimax fit has no standard errors, so only `regress` takes it. Choose another family.")
    if family in OF_CATEGORIES:
        formula = parse_formula(options.formula)
        outcome = categorical_outcome(published, formula.outcome, ordered=family == "ordinal")
        spec = Specification.of_outcomes(published, options, formula, [outcome])
        if family == "multinomial":
            names, reference = outcome.part_names, outcome.parts.reference if outcome.parts else 0
            others = names[:reference] + names[reference + 1 :]
            spec = replace(spec, equations=[f"{name} against {names[reference]}" for name in others])
    else:
        spec = Specification.of(published, options, binary=family == "logistic")
    if not spec.columns.intercept and (family in ("ridge", "ordinal") or options.absorb):
        what = "A regression with absorbed effects" if options.absorb else f"{str(family).title()} regression"
        raise InputError(f"{what} needs an intercept. Leave `0 +` or `- 1` out of the formula.")
    spec = replace(spec, refinds=family != "quantile")
    if family == "quantile" and spec.replication.is_jackknife and not spec.taylor:
        spec = replace(spec, linearises=published.settings.reporting.errors != "programme")
    if not options.absorb:
        return spec
    if family_name(spec, options) != "linear":
        raise InputError(
            "Only the linear family absorbs effects. Use --family linear, which for a yes-or-no outcome is the linear "
            f"probability model, or put C({options.absorb}) in the formula."
        )
    absorbed = published.variable(options.absorb, "to absorb")
    # Jurisdictions may number their schools alike, and the lake's key tells those apart.
    is_school = folded(absorbed.name) == folded(published.stated_design["school"] or "")
    return replace(spec, absorbed=absorbed, absorbed_column="school" if is_school else absorbed.column)


def family_name(spec: Specification, options: FamilyOptions) -> str:
    return options.chosen_family or ("logistic" if spec.outcomes[0].is_binary else "linear")


def model_of(spec: Specification, options: FamilyOptions) -> tuple[Family, list[str]]:
    """With the names of its terms after the coefficients: `r_squared` for least squares, or the thresholds."""
    family = family_name(spec, options)
    if levels := spec.outcomes[0].parts:
        if family == "multinomial":
            return Multinomial(len(levels.codes), levels.reference), []
        return Ordinal(len(levels.codes)), [f"threshold:{low}|{high}" for low, high in pairwise(levels.codes)]
    models: dict[str, Family] = {
        "logistic": Logistic(),
        "quantile": (LinearisedQuantile if spec.linearises else Quantile)(options.quantile or 0.5),
        "huber": Robust(),
        "biweight": Robust(biweight=True),
    }
    if family in models or options.penalty:
        return models.get(family, LeastSquares(options.penalty or 0.0)), []
    return Absorbed() if spec.absorbed else LeastSquares(), ["r_squared"]


def fit_family(published: Published, spec: Specification, options: FamilyOptions) -> GroupFits:
    return GroupFits.of(published, spec, *model_of(spec, options))
