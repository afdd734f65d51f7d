"""Commands for item analysis, scores, fit and DIF. Each takes a study file, or a plain file in its place."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from groupscore.cli.commands import BuiltBy, Commands
from groupscore.cli.options import (
    By,
    Engine,
    EngineOption,
    Overrides,
    Respond,
    Where,
    open_study,
    parse_conditions,
    split_lists,
)
from groupscore.cli.plain_files import Encoding, Sheet
from groupscore.common.errors import InputError

commands = Commands()

Data = Annotated[str, typer.Argument(metavar="STUDY|FILE", help="A study file, or a file with a row for each student.")]
Per = Annotated[str | None, typer.Option(help="The items that make one test: block, form, subscale or pool.")]
Metric = Annotated[float | None, typer.Option("--D", help="For a file: the D of items that state none.")]
Prior = Annotated[str | None, typer.Option(metavar="MEAN,SD", help="The population on theta.")]
Scale = Annotated[str | None, typer.Option(metavar="LOCATION,SCALE", help="From theta to the reporting scale.")]
Codes = list[str] | None
Caller = Callable[..., None]


def _is_study(data: str) -> bool:
    return Path(data).suffix.lower() in (".yaml", ".yml")


def _call(
    data: str, engine: Engine, overrides: Overrides, file: dict[str, Any], respond: Caller, name: str, **options: Any
) -> None:
    """Call the study's method of that name, or the function for a file."""
    from groupscore.api import items

    file = {option: value for option, value in file.items() if value not in (None, [])}
    if _is_study(data) and file:
        raise InputError(f"--{min(file)} is for a plain file. A study file says all that itself.")
    if _is_study(data):
        return respond(getattr(open_study(Path(data), engine, overrides), name), **options)
    if overrides:
        raise InputError("--set is for a study file, whose name ends in .yaml.")
    return respond(
        getattr(items, name), data, **options, **file, **({} if name == "information" else {"engine": engine.value})
    )


def _responses(
    data: Data,
    engine: EngineOption = Engine.local,
    overrides: Overrides = None,
    items: Annotated[str | None, typer.Option(metavar="FILE", help="For a file: keys, blocks or parameters.")] = None,
    columns: Annotated[Codes, typer.Option(metavar="COL,GLOB", help="For a file: the items' columns.")] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COL|none", help="For a file. Default: weight, if it has one.")
    ] = None,
    missing: Annotated[Codes, typer.Option(metavar="CODES", help="For a file: codes to leave out.")] = None,
    omitted: Annotated[Codes, typer.Option(metavar="CODES|blank", help="For a file: codes that earn 0.")] = None,
    model: Annotated[str | None, typer.Option(help="For a file: the IRT model to estimate. Default: 2PL.")] = None,
    metric: Metric = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> Caller:
    lists = {"columns": split_lists(columns), "missing": split_lists(missing), "omitted": split_lists(omitted)}
    file = {"items": items, "weight": weight, "model": model, "D": metric, "sheet": sheet, "encoding": encoding}
    return partial(_call, data, engine, overrides, file | lists)


Responses = Annotated[Caller, BuiltBy(_responses)]


@commands.add
def reliability(
    call: Responses,
    respond: Respond,
    show: Annotated[str, typer.Option(help="test, items, options or positions.")] = "test",
    by: By = None,
    where: Where = None,
    per: Per = None,
    booklets: Annotated[str | None, typer.Option(metavar="FILE", help="Each booklet's blocks and positions.")] = None,
) -> None:
    """Classical statistics of a test, its items and their options."""
    call(respond, "reliability", show=show, by=by or [], where=parse_conditions(where), per=per, booklets=booklets)


@commands.add
def fit(
    call: Responses,
    respond: Respond,
    show: Annotated[str, typer.Option(help="items, curves, q3, rosenbaum, parallel, factors or simulation.")] = "items",
    by: By = None,
    where: Where = None,
    per: Per = None,
    replications: Annotated[int, typer.Option(help="Data sets to draw, for parallel and simulation.")] = 100,
    factors: Annotated[int, typer.Option(help="The most factors to compare.")] = 2,
) -> None:
    """Item fit, local dependence, dimensionality, and the fit of the whole model."""
    options = {"show": show, "per": per, "replications": replications, "factors": factors}
    call(respond, "fit", by=by or [], where=parse_conditions(where), **options)


@commands.add
def dif(
    call: Responses,
    respond: Respond,
    by: By = None,
    method: Annotated[str, typer.Option(help="mh (with the SMD for polytomous items), smd or irt.")] = "mh",
    reference: Annotated[Codes, typer.Option(metavar="[COL=]VALUE", help="Default: the lowest code.")] = None,
    where: Where = None,
    per: Per = None,
) -> None:
    """Differential item functioning: each group against a reference group."""
    references = {name.strip(): value for name, _, value in (text.rpartition("=") for text in reference or [])}
    call(respond, "dif", by=by or [], method=method, reference=references, where=parse_conditions(where), per=per)


@commands.add
def score(
    call: Responses,
    respond: Respond,
    method: Annotated[str, typer.Option(help="eap, map, wle or sum.")] = "eap",
    where: Where = None,
    person_fit: Annotated[bool, typer.Option("--person-fit", help="Add lz and its p.")] = False,
    prior: Prior = None,
    scale: Scale = None,
) -> None:
    """A score for each student. Group results need plausible values instead."""
    options = {"method": method, "where": parse_conditions(where), "person_fit": person_fit}
    options |= {"prior": _numbers(prior), "scale": _numbers(scale)}
    if respond.out and respond.form is None and respond.out.suffix.lower() not in (".json", ".txt"):
        call(_silently, "score", out=respond.out, **options)
    else:
        call(respond, "score", **options)


@commands.add
def information(
    data: Annotated[str, typer.Argument(metavar="STUDY|ITEMS", help="A study file, or a table of item parameters.")],
    respond: Respond,
    show: Annotated[str, typer.Option(help="test, items, sums or reliability.")] = "test",
    at: Annotated[str | None, typer.Option(metavar="T1,T2", help="Values of theta.")] = None,
    per: Per = None,
    prior: Prior = None,
    scale: Scale = None,
    metric: Metric = None,
    engine: EngineOption = Engine.local,
    overrides: Overrides = None,
) -> None:
    """Test response and information functions, conditional errors, and summed scores on the scale."""
    file = {"scale": _numbers(scale), "D": metric}
    _call(
        data,
        engine,
        overrides,
        file,
        respond,
        "information",
        show=show,
        at=_numbers(at),
        per=per,
        prior=_numbers(prior),
    )


def _silently(call: Any, *arguments: Any, **options: Any) -> None:
    from groupscore.api.base import result_of

    result_of(call, *([call.__self__] if hasattr(call, "__self__") else []), *arguments, **options)


def _numbers(text: str | None) -> list[str]:
    return split_lists([text or ""])
