"""Methods for regressions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from groupscore.api.base import returns_frame
from groupscore.api.direct import Direct
from groupscore.api.mixtures import Mixtures
from groupscore.api.multilevel import Multilevel
from groupscore.api.regress_options import routed
from groupscore.common.result import Result
from groupscore.study.loading import validated

if TYPE_CHECKING:
    from groupscore.stages.analysis.published import Published
    from groupscore.stages.regression.request import Request


class Regression(Direct, Multilevel, Mixtures):
    """Every method takes the `options` by, where and pool, as `estimate` does, and variance: replicate or taylor."""

    @returns_frame
    def regress(
        self,
        formula: str,
        *,
        method: str | None = None,
        family: str | None = None,
        quantile: float | None = None,
        penalty: float | None = None,
        details: bool = False,
        design_effects: bool = False,
        **options: Any,
    ) -> Result:
        """Coefficients of a formula such as "composite ~ DSEX + ESCS", fitted on each plausible value.

        `method` is pv (the default), or direct or joint, which fit the item responses, as a `distribution` does.
        `family` is linear, logistic (the default for an outcome such as `composite >= 299`), quantile (at
        `quantile`), ridge (with a `penalty`), huber or biweight. `details` adds the parts of the variance, and
        `design_effects` adds `deff`. The `options` are by, where, pool and variance (replicate or taylor).
        """
        from groupscore.stages.regression.formula import parse_formula
        from groupscore.stages.regression.regress import regress
        from groupscore.stages.regression.request import Family

        chosen = {"family": family, "quantile": quantile, "penalty": penalty}
        extras = chosen | {"details": details, "design_effects": design_effects}
        has_levels = "|" in formula and bool(parse_formula(formula, multilevel=True).random)
        model, given = routed(has_levels, method, options | extras)
        if model == "multilevel":
            return self._regress_multilevel(formula, given)
        if model == "mixture":
            return self._regress_mixture(formula, given)
        if model == "direct":
            return self._regress_direct(formula, given)
        kind, options = (
            validated(Family, chosen, "regress"),
            {name: given[name] for name in given if name not in extras},
        )
        return regress(*self._regression("regress", formula, options), kind, details, design_effects)

    @returns_frame
    def wald(
        self,
        formula: str,
        tests: str | Sequence[str] = (),
        *,
        family: str | None = None,
        quantile: float | None = None,
        penalty: float | None = None,
        **options: Any,
    ) -> Result:
        """Tests that all coefficients of some terms, such as "PARED + ESCS", are zero; by default of each term."""
        from groupscore.stages.regression.regress import wald
        from groupscore.stages.regression.request import Family

        kind = validated(Family, {"family": family, "quantile": quantile, "penalty": penalty}, "wald")
        return wald(*self._regression("wald", formula, options), kind, [tests] if isinstance(tests, str) else tests)

    @returns_frame
    def commonality(self, formula: str, groups: Mapping[str, str] | None = None, **options: Any) -> Result:
        """R squared cut into unique and common parts. `groups`, as in {"home": "PARED + ESCS"}, joins terms."""
        from groupscore.stages.regression.shares import commonality

        return commonality(*self._regression("commonality", formula, options), groups or {})

    @returns_frame
    def criterion_scaling(self, formula: str, **options: Any) -> Result:
        """The regression on categories that each stand for their mean outcome: R squared, alone and together."""
        from groupscore.stages.regression.shares import criterion_scaling

        return criterion_scaling(*self._regression("criterion_scaling", formula, options))

    @returns_frame
    def average_response(self, formula: str, plausible_values: int = 0, **options: Any) -> Result:
        """The regression of the average rating in "w1 + w2 + w3 ~ DSEX", or else `plausible_values` of that average."""
        from groupscore.stages.regression.average_response import average_response
        from groupscore.stages.regression.request import Draws

        draws = validated(Draws, {"plausible_values": plausible_values}, "average_response").plausible_values
        return average_response(*self._regression("average_response", formula, options), draws)

    @returns_frame
    def perturbation(
        self, formula: str, rounding: Mapping[str, float], replications: int = 1000, **options: Any
    ) -> Result:
        """How far coefficients move over data sets that round to this one. `rounding` gives variables' units."""
        from groupscore.stages.regression.checks import perturbation
        from groupscore.stages.regression.request import Rounding

        units = validated(Rounding, {"rounding": rounding, "replications": replications}, "perturbation")
        return perturbation(*self._regression("perturbation", formula, options), units)

    @returns_frame
    def signed_permutation(self, formula: str, **options: Any) -> Result:
        """How far coefficients move when the residuals are permuted and their signs flipped."""
        from groupscore.stages.regression.checks import signed_permutation

        return signed_permutation(*self._regression("signed_permutation", formula, options))

    def _regression(self, name: str, formula: str, options: Mapping[str, Any]) -> tuple[Published, Request]:
        from groupscore.stages.analysis.published import Published
        from groupscore.stages.regression.formula import parse_formula
        from groupscore.stages.regression.request import Request

        request = validated(Request, {"formula": formula, **options}, name)
        parsed = parse_formula(request.formula)
        names = [factor.name for term in (parsed.outcomes, *parsed.terms) for factor in term]
        return Published.latest(self.lake, self.settings, scores=names), request
