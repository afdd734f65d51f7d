"""The values of `conditioning.method`: each is a way to integrate, a way to update and a way to draw."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from groupscore.common import limits
from groupscore.common.arrays import Floats
from groupscore.population import integration
from groupscore.population.draws import normal_draws, posterior_draws
from groupscore.population.posterior import Approximation, Posterior
from groupscore.population.updates import Accelerated, Gibbs, RobbinsMonro, StochasticEm, Update

# The fixed point of a rough approximation is not quite the top of its own objective.
_ROUGH = 0.05


@dataclass(frozen=True)
class Method:
    """`slack` is how far a student's log-likelihood can be off. `describe` gives the posteriors, if not `integrate`."""

    integrate: integration.Integrator
    update: type[Update] = Accelerated
    draw: Callable[[Approximation, Posterior, Floats], Floats] = posterior_draws
    slack: float = 2e-3
    describe: integration.Integrator | None = None


DEFAULT = Method(integration.propagation)
METHODS = {
    "propagation": DEFAULT,
    "quadrature": Method(integration.quadrature),
    "laplace": Method(integration.laplace, draw=normal_draws, slack=_ROUGH),
    "normal": Method(integration.normal_at_mode, draw=normal_draws, slack=_ROUGH),
    "monte-carlo": Method(partial(integration.importance_sampling, 32), draw=normal_draws, slack=_ROUGH),
    "stochastic-em": Method(partial(integration.importance_sampling, 12), StochasticEm, describe=DEFAULT.integrate),
    "stochastic-approximation": Method(integration.metropolis, RobbinsMonro, describe=DEFAULT.integrate),
    "sur": Method(integration.separate_equations, draw=normal_draws, slack=_ROUGH),
    "gls": Method(integration.own_estimates, draw=normal_draws),
    "mcmc": Method(integration.drawn_residuals, Gibbs, describe=DEFAULT.integrate),
}


def method_named(name: str, subscales: int) -> Method:
    if name == "quadrature":
        what, most = "subscales for conditioning.method: quadrature", max(integration.QUADRATURE_NODES)
        limits.require_within(subscales, most, what, "Use laplace, or the default.")
    return METHODS[name]
