"""Commands for mixture and multidimensional models."""

from pathlib import Path
from typing import Annotated, Any

import typer

from groupscore.cli.commands import BuiltBy, Commands
from groupscore.cli.options import (
    Engine,
    OpenStudy,
    Overrides,
    Respond,
    TableOptions,
    Where,
    open_study,
    parse_conditions,
    split_lists,
)
from groupscore.cli.plain_files import FileOptions
from groupscore.common.errors import InputError

commands = Commands()

Membership = Annotated[str | None, typer.Option(metavar="TERMS", help="Engagement: what predicts guessing.")]
SchoolEffects = Annotated[
    bool, typer.Option("--school-effects", help="Engagement: schools differ in ability and guessing.")
]


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _options(
    distribution: Annotated[
        str | None, typer.Option(help="Of ability: normal, skewed, mixture, points or engagement.")
    ] = None,
    components: Annotated[int | None, typer.Option(help="How many normal components or mass points.")] = None,
    spread: Annotated[str | None, typer.Option(metavar="TERMS", help="What the residual SD depends on.")] = None,
    missing: Annotated[str | None, typer.Option(help="ml keeps students who lack covariates; drop does not.")] = None,
    membership: Membership = None,
    school_effects: SchoolEffects = False,
) -> dict[str, Any]:
    given = {
        "distribution": distribution,
        "components": components,
        "spread": spread,
        "missing": missing,
        "membership": membership,
        "school_effects": school_effects,
    }
    return _given(given)


MixtureOptions = Annotated[dict[str, Any], BuiltBy(_options)]
"""What `regress` takes for these models: the options that were given, and no others."""


@commands.add
def guessing(
    study: OpenStudy,
    respond: Respond,
    table: TableOptions,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='A subscale, or as in "algebra ~ DSEX".')],
    items: Annotated[bool, typer.Option("--items", help="Say whether the data identify each 3PL item's c.")] = False,
    membership: Membership = None,
    school_effects: SchoolEffects = False,
) -> None:
    """Compare the 2PL, 3PL, 4PL, polynomial curves and a class of students who only guess."""
    respond(study.guessing, formula, items=items, membership=membership, school_effects=school_effects, **table)


@commands.add
def factors(
    data: Annotated[Path, typer.Argument(metavar="STUDY_OR_FILE", help="A study file, or a file of item scores.")],
    respond: Respond,
    reading: FileOptions,
    factor: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A*,B1", help="A factor's items; may be repeated.")
    ] = None,
    testlet: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A*,B1", help="A testlet's items, or a column of the item table.")
    ] = None,
    bifactor: Annotated[bool, typer.Option("--bifactor", help="Give items their own slopes on testlets.")] = False,
    dimensions: Annotated[int | None, typer.Option(help="So many exploratory factors.")] = None,
    items: Annotated[list[str] | None, typer.Option(metavar="A*,B1", help="The items, or subscales, to use.")] = None,
    model: Annotated[str | None, typer.Option(help="Rasch (PCM), 2PL (GPCM) or GRM.")] = None,
    weight: Annotated[str | None, typer.Option(metavar="COL", help="A file's weights.")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="COL", help="A file's schools, for clustered errors.")] = None,
    where: Where = None,
    variance: Annotated[str | None, typer.Option(help="A study's errors: replicate or taylor.")] = None,
    overrides: Overrides = None,
) -> None:
    """Testlet, bifactor, confirmatory and exploratory models of item responses."""
    from groupscore.api import mixtures

    structure = {"factors": factor or None, "testlets": testlet or None, "bifactor": bifactor, "dimensions": dimensions}
    options = _given(structure | {"items": split_lists(items), "model": model})
    of_file = _given({"weight": weight, "cluster": cluster, "sheet": reading["sheet"], "encoding": reading["encoding"]})
    of_study = _given({"where": parse_conditions(where) or None, "variance": variance, "set": overrides or None})
    is_study = data.suffix.lower() in (".yaml", ".yml")
    if misplaced := of_file if is_study else of_study:
        raise InputError(
            f"--{next(iter(misplaced))} is for {'a file of scores' if is_study else 'a study'}. Leave it out."
        )
    if is_study:
        study = open_study(data, Engine(reading["engine"]), overrides)
        respond(study.factors, **options, where=of_study.get("where"), variance=variance)
    else:
        respond(mixtures.factors, data, **options, **reading, weight=weight, cluster=cluster)
