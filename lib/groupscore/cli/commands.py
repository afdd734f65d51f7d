"""Makes a command of the command line from its request. Values stay text, and the request checks them."""

from __future__ import annotations

import glob
import re
from collections.abc import Callable
from functools import partial
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from groupscore.api.calls import names_study_file, perform
from groupscore.api.commands import Command, Subject
from groupscore.api.opened_cycles import not_for_cycles
from groupscore.api.output import emit, format_for
from groupscore.api.overwriting import refuse_input_as_output
from groupscore.api.signatures import help_of
from groupscore.api.study import Study
from groupscore.cli.logs import choose_format, watched_terminal
from groupscore.cli.presenters import AFTER_THE_TABLE, IN_PLACE_OF_A_TABLE
from groupscore.common.errors import InputError
from groupscore.common.progress import progress_shown
from groupscore.files.writers.choice import FORMATS
from groupscore.study.loading import names_data_file, parse_overrides, validated
from groupscore.study.options import Declared, Option, Request, repeated

_SUBJECT = "subject"
_HAVE_CONTRASTS = ("estimate", "gap", "compare", "partition", "crosstab", "regress")


class StudyOptions(Request):
    """How the command line opens a study. In Python they belong to `Study.load`."""

    engine: Annotated[Literal["local", "spark"], Option("Where the work runs: local or spark.")] = "local"
    overrides: Annotated[
        list[str], Option("Override a setting of the study.", flag="--set", metavar="KEY.PATH=VALUE", parse=repeated)
    ] = []


class DataOptions(StudyOptions):
    """Of a command that takes a data file in place of a study file. In Python they belong to `groupscore.open`."""

    preset: Annotated[str | None, Option("The programme of a data file, if its columns do not show it.")] = None


class OutputOptions(Request):
    """How the command line gives a table. In Python, use `groupscore.save`."""

    format: Annotated[
        Literal["table", "csv", "json", "paper"] | None,
        Option("table; csv or json, with full precision; or paper. Default: by the name of --out, else table."),
    ] = None
    out: Annotated[Path | None, Option("Write here: data, a paper's table such as .docx, or a chart such as .png.")] = (
        None
    )
    log: Annotated[Literal["text", "json"] | None, Option("text, or json: an object a line, for schedulers.")] = None


class ContrastOptions(Request):
    """Of a command whose rows keep their replicates. In Python, use the result's `contrast`."""

    contrast: Annotated[
        list[str], Option("Give this function of the rows, such as 'p90 - p10'.", metavar="EXPRESSION", parse=repeated)
    ] = []


def options_of(command: Command) -> list[Declared]:
    """All that may be typed after the command's name, but for its subject."""
    groups: list[type[Request]] = [DataOptions if command.opens_data else StudyOptions] if command.subject else []
    if command.name in _HAVE_CONTRASTS:
        groups.append(ContrastOptions)
    if command.name not in IN_PLACE_OF_A_TABLE:
        groups.append(OutputOptions)
    own = {each.name: each for each in command.request.declared() if not each.option.python_only}
    return list((own | {each.name: each for group in groups for each in group.declared()}).values())


def typed_help(command: Command, declared: Declared) -> str:
    """As --help and the reference have it."""
    words = help_of(command, declared)
    return f"{words} May be repeated." if declared.option.parse else words


def typer_function(command: Command) -> Callable[..., None]:
    """The command as typer wants it: a function with a parameter for each argument and option."""
    declared = options_of(command)

    def run(**typed: Any) -> None:
        given = {
            each.name: _value(each, typed[each.name]) for each in declared if typed[each.name] not in (None, False)
        }
        paths = (
            [typed.get(_SUBJECT)]
            if command.subject
            else [typed[each.name] for each in declared if each.option.argument]
        )
        if command.name != "trend" and any(map(_names_cycles, paths)):
            raise not_for_cycles(command.word)
        _carry_out(command, typed.get(_SUBJECT), given)

    parameters = [_subject_parameter(command.subject, command.opens_data)] if command.subject else []
    parameters += [_parameter(each, typed_help(command, each)) for each in declared]
    # An argument that may be left out must follow those that may not.
    parameters.sort(key=lambda each: each.default is not Parameter.empty)
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__doc__ = command.request.__doc__.partition("\n")[0]
    return run


def _subject_parameter(subject: Subject, opens_data: bool) -> Parameter:
    words = "The study file, or a data file." if opens_data else subject.help
    annotation = Annotated[str, typer.Argument(metavar=subject.metavar, help=words)]
    default = None if subject.optional else Parameter.empty
    return Parameter(_SUBJECT, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parameter(declared: Declared, words: str) -> Parameter:
    default: Any = Parameter.empty if declared.required else None
    kind: Any = list[str] if declared.option.parse else str
    if declared.is_switch:
        kind, default, info = bool, False, typer.Option(declared.flag, help=words)
    elif declared.option.argument:
        info = typer.Argument(metavar=declared.metavar, help=words)
    else:
        info = typer.Option(declared.flag, metavar=declared.metavar, help=words)
    return Parameter(declared.name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info])


def _value(declared: Declared, typed: Any) -> Any:
    if declared.is_switch:
        return not declared.default
    return declared.option.parse(typed, declared.flag) if declared.option.parse else typed


def _performed(command: Command, subject: Any, given: dict[str, Any]) -> Any:
    with progress_shown(command.word, watched_terminal()):
        return perform(command, subject, given)


def _carry_out(command: Command, path: str | None, given: dict[str, Any]) -> None:
    if command.name in IN_PLACE_OF_A_TABLE:
        IN_PLACE_OF_A_TABLE[command.name](_performed(command, _subject(command, path, given), given), given)
        return
    output = _taken(OutputOptions, given, command)
    choose_format(output.log)
    form = format_for(output.format, output.out)
    subject = _subject(command, path, given)
    refuse_input_as_output(output.out, subject, given)
    # A request with an `out` of its own writes a batch of students at a time.
    streams = "out" in command.request.model_fields and form in FORMATS
    if streams and output.out and output.out.suffix.lower() == f".{form}":
        _performed(command, subject, given | {"out": output.out})
        return
    if typed := _taken(ContrastOptions, given, command).contrast if command.name in _HAVE_CONTRASTS else []:
        from groupscore.results.contrasts import contrasts, parsed

        trees = parsed(typed)
        emit(contrasts(_performed(command, subject, given), trees), output.format, output.out)
        return
    emit(_performed(command, subject, given), output.format, output.out)
    if command.name in AFTER_THE_TABLE:
        AFTER_THE_TABLE[command.name](given, form)


def _files_of_cycles(text: str) -> str | dict[str, str]:
    """Of 2015=a.sav,2018=b.sav. Only a comma before a year parts them, as a path may have one too."""
    before, *parts = re.split(r"(?:^|,) *(\d{4}\w*)=", text)
    if before or not parts:
        return text
    if len(set(parts[::2])) < len(parts[::2]):
        raise InputError("A cycle is named twice. For several files of one cycle, give a glob.")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _names_cycles(typed: Any) -> bool:
    """A file or folder may itself have a name such as 2018=final."""
    return isinstance(typed, str) and isinstance(_files_of_cycles(typed), dict) and not glob.glob(typed)


def _subject(command: Command, path: str | None, given: dict[str, Any]) -> Any:
    """The study, opened by the options that are taken out of `given`; or else the path of a plain file."""
    if command.subject is None:
        return None
    opening = _taken(DataOptions if command.opens_data else StudyOptions, given, command)
    preset = opening.preset if command.opens_data else None
    if command.opens_data and path is not None and not names_study_file(path) and (preset or names_data_file(path)):
        from groupscore.api.opening import open as open_data

        data = _files_of_cycles(path) if command.name == "trend" else path
        return open_data(data, parse_overrides(opening.overrides), engine=opening.engine, preset=preset)
    if preset:
        raise InputError("--preset is for a data file. A study file says that itself.")
    if path is not None and (not command.subject.name or names_study_file(path)):
        load = partial(Study.load, path, parse_overrides(opening.overrides), engine=opening.engine)
        study = load()
        study.reopen = load
        return study
    if opening.overrides:
        raise InputError("--set is for a study file, whose name ends in .yaml.")
    if path is not None and "engine" in command.request.model_fields:
        given["engine"] = opening.engine
    return path


def _taken(group: type[Request], given: dict[str, Any], command: Command) -> Any:
    return validated(group, {name: given.pop(name) for name in group.model_fields if name in given}, command.name)
