"""What goes into a conditioning model, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from groupscore.common.arrays import Floats, Ints
from groupscore.irt.items import Items
from groupscore.population.components import Basis
from groupscore.population.contrasts import Term
from groupscore.population.likelihood import ItemSplines
from groupscore.population.regression import RegressionFit
from groupscore.population.shape_fit import ShapeFit

if TYPE_CHECKING:
    from groupscore.population.scoring_model import ScoringModel


@dataclass(frozen=True)
class Measurement:
    """The items as the fit sees them: on (theta - origin) / unit, where its starting values and tolerances make sense.

    The metric comes from the items and not the students, so one jurisdiction's data cannot move another's draws.
    """

    splines: ItemSplines
    origin: Floats
    unit: Floats

    @classmethod
    def of(
        cls, items: Items, subscale_of_item: Ints, like: Measurement | None = None, mixing: Floats | None = None
    ) -> Measurement:
        """On the items' own metric, or on that of `like`. A blend has its weights in its row of the square `mixing`."""
        own = np.transpose([items.take(subscale_of_item == k).metric for k in np.unique(subscale_of_item)])
        origin, unit = (like.origin, like.unit) if like else own
        if mixing is not None:
            origin, unit = mixing @ origin, mixing @ unit
            mixing = (mixing * unit / unit[:, None])[:, np.diag(mixing) > 0]
        standard = items.standardised(origin[subscale_of_item], unit[subscale_of_item])
        return cls(replace(ItemSplines.of(standard, subscale_of_item), mixing=mixing), origin, unit)


@dataclass(frozen=True)
class Specification:
    """What to fit. `scope` names the model, so that each model draws its own coefficients.

    Unless `selection` is none, terms are promoted on the model's own evidence, and the `shared` ones on that of all.
    `waves` gives each subscale's, where the same students are followed over time.
    """

    subscales: list[str]
    main: list[Term] = field(default_factory=list)
    components: list[Term] = field(default_factory=list)
    references: dict[str, Any] = field(default_factory=dict)
    school_effects: bool = False
    variance_retained: float | None = None
    allow_small_residual: bool = False
    draws: int = 20
    seed: int = 0
    scope: str = ""
    tolerance: float = 3e-4
    max_passes: int | None = None
    quiet: bool = False
    method: str = "propagation"
    shape: str = "normal"
    selection: str = "none"
    shared: tuple[Term, ...] = ()
    shared_for_spread: tuple[Term, ...] = ()
    waves: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Promotion:
    """A term that joined the main effects with so many `contrasts`, by which `test`, and with what normal deviate.

    The evidence was `within` the model's own students, or `across` the jurisdictions.
    """

    term: Term
    contrasts: int
    test: str
    z: float
    evidence: str = "within"


@dataclass(frozen=True)
class PopulationModel:
    """A fitted model on the theta scale. `coefficients` (predictor, subscale) are for centred numeric predictors.

    They and the `covariance` are the normal model's. Any `shape` was learnt after them, on the working metric.
    `unmeasured` has, by subscale, the variables of which a whole group answered none of its items.
    """

    predictors: list[str]
    coefficients: Floats
    covariance: Floats
    centres: dict[str, float]
    aliased: list[str]
    basis: Basis
    fit: RegressionFit
    school_effects: str
    students: int
    no_responses: int
    unmeasured: dict[str, list[str]]
    promotions: list[Promotion] = field(default_factory=list)
    shape: ShapeFit | None = None
    scoring: ScoringModel | None = None

    @property
    def singular(self) -> bool:
        values = np.linalg.eigvalsh(self.fit.covariance)
        return bool(values[0] < 1e-3 * values[-1])
