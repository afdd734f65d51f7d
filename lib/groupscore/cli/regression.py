"""Commands for regressions."""

from typing import Annotated

import typer

from groupscore.cli.commands import Commands
from groupscore.cli.direct import DirectOptions
from groupscore.cli.mixtures import MixtureOptions
from groupscore.cli.multilevel import MultilevelOptions
from groupscore.cli.options import (
    DesignEffects,
    Details,
    OpenStudy,
    Respond,
    TableOptions,
    parse_conditions,
)

commands = Commands()

Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='As in "composite ~ DSEX + ESCS".')]
Family = Annotated[str | None, typer.Option("--family", help="linear, logistic, quantile, ridge, huber or biweight.")]
Quantile = Annotated[float | None, typer.Option("--quantile", help="Between 0 and 1; 0.5 is the median.")]
Penalty = Annotated[float | None, typer.Option("--penalty", help="Ridge: added to the correlations' diagonal.")]


def _pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    return {name: " + ".join(values) for name, values in parse_conditions(texts, option).items()}


@commands.add
def regress(
    study: OpenStudy,
    respond: Respond,
    table: TableOptions,
    formula: Formula,
    direct: DirectOptions,
    multilevel: MultilevelOptions,
    mixture: MixtureOptions,
    method: Annotated[
        str | None, typer.Option(help="pv (the default): on plausible values; direct or joint: on responses.")
    ] = None,
    family: Family = None,
    quantile: Quantile = None,
    penalty: Penalty = None,
    details: Details = False,
    design_effects: DesignEffects = False,
) -> None:
    """Regression on the plausible values, with design-based standard errors."""
    options = table | {
        "method": method,
        "family": family,
        "quantile": quantile,
        "penalty": penalty,
        "details": details,
        "design_effects": design_effects,
    }
    respond(study.regress, formula, **options, **direct, **multilevel, **mixture)


@commands.add
def wald(
    study: OpenStudy,
    respond: Respond,
    table: TableOptions,
    formula: Formula,
    test: Annotated[
        list[str] | None, typer.Option(metavar="A+B", help="Terms to test together; may be repeated.")
    ] = None,
    family: Family = None,
    quantile: Quantile = None,
    penalty: Penalty = None,
) -> None:
    """Joint tests of a regression's terms."""
    options = table | {
        "tests": test or [],
        "family": family,
        "quantile": quantile,
        "penalty": penalty,
    }
    respond(study.wald, formula, **options)


@commands.add
def commonality(
    study: OpenStudy,
    respond: Respond,
    table: TableOptions,
    formula: Formula,
    group: Annotated[list[str] | None, typer.Option(metavar="NAME=A+B", help="Terms that count as one set.")] = None,
) -> None:
    """R squared cut into what predictors explain alone and in common."""
    options = table | {"groups": _pairs(group, "--group")}
    respond(study.commonality, formula, **options)


@commands.add
def criterion_scaling(study: OpenStudy, respond: Respond, table: TableOptions, formula: Formula) -> None:
    """Regression on categories that each stand for their mean outcome."""
    respond(study.criterion_scaling, formula, **table)


@commands.add
def average_response(
    study: OpenStudy,
    respond: Respond,
    table: TableOptions,
    formula: Formula,
    plausible_values: Annotated[int, typer.Option(help="Give each student this many values instead.")] = 0,
) -> None:
    """Regression of the average of exercises of which each student took a few, as in "w1 + w2 + w3 ~ DSEX"."""
    options = table | {"plausible_values": plausible_values}
    respond(study.average_response, formula, **options)


@commands.add
def perturbation(
    study: OpenStudy,
    respond: Respond,
    table: TableOptions,
    formula: Formula,
    rounding: Annotated[list[str], typer.Option(metavar="COL=UNIT", help="A variable and its unit of rounding.")],
    replications: Annotated[int, typer.Option(help="How many data sets.")] = 1000,
) -> None:
    """How much a regression owes to the rounding of its data."""
    options = table | {
        "rounding": _pairs(rounding, "--rounding"),
        "replications": replications,
    }
    respond(study.perturbation, formula, **options)


@commands.add
def signed_permutation(study: OpenStudy, respond: Respond, table: TableOptions, formula: Formula) -> None:
    """How much a regression owes to the signs and order of its residuals."""
    respond(study.signed_permutation, formula, **table)
