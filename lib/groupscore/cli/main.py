"""Gathers the commands, and turns expected failures into a message and an exit code."""

import sys
import textwrap
import traceback
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from groupscore.api.commands import COMMANDS, HEADINGS, MOST_USED
from groupscore.cli.logs import log, logging_to_standard_error
from groupscore.cli.start_up import lasting_objects, put_off_numpy_tools, put_off_pandas
from groupscore.common.errors import GroupscoreError, InputError
from groupscore.common.version import VERSION


class _UnderHeadings(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Start with these"):
            formatter.write_dl([(COMMANDS[name].word, COMMANDS[name].summary) for name in MOST_USED])
        # The others go by name alone, so that the first ten stay on the screen.
        formatter.write("\nMore commands:\n")
        margin = max(map(len, HEADINGS)) + 4
        for heading, commands in HEADINGS.items():
            words = ", ".join(each.word for each in commands if each.is_typed and each.name not in MOST_USED)
            indents = f"  {heading}".ljust(margin), " " * margin
            formatter.write(textwrap.TextWrapper(formatter.width, *indents, break_on_hyphens=False).fill(words) + "\n")
        formatter.write_paragraph()
        formatter.write_text("`groupscore COMMAND --help` says what a command does, and lists its options.")


class _EachOptionOnce(TyperCommand):
    """Left to itself, the parser keeps the last value of a repeated option and drops the others."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise InputError(
                    f"{option.opts[0]} takes one value, and is given {times} times. Run a command for each."
                )
        return super().parse_args(ctx, args)


def _application(wanted: Collection[str]) -> typer.Typer:
    """The other commands are there by name alone, since building one imports its analysis."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(cls=_UnderHeadings)(_options)
    typed = [command for command in COMMANDS.values() if command.is_typed]
    chosen = [command for command in typed if command.word in wanted]
    for command in chosen:
        put_off_pandas()
        put_off_numpy_tools()
        from groupscore.cli.commands import typer_function

        app.command(command.word, cls=_EachOptionOnce)(typer_function(command))
    for command in () if chosen else typed:
        app.command(command.word)(lambda: None)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"groupscore {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Group results with honest standard errors from large-scale assessments."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Results go to standard output; progress, notes and errors to standard error."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    with logging_to_standard_error():
        try:
            # A program that passes its own arguments goes on afterwards, and keeps its own garbage collection.
            with lasting_objects() if arguments is None else nullcontext():
                application = _application([word for word in words if word != "--"][:1])
            application(args=words, prog_name="groupscore")
        except SystemExit as stop:
            # Databricks and notebooks take any SystemExit for a failure.
            if stop.code:
                raise
        except GroupscoreError as error:
            _fail(error, str(error), error.exit_code)
        except OSError as error:
            _fail(error, f"{error}. Readers still see one whole run. Put that right, and repeat the command.")
        except Exception as error:
            _fail(error, traceback.format_exc().rstrip())


def _fail(error: Exception, message: str, exit_code: int = 1) -> NoReturn:
    kind = InputError if isinstance(error, InputError) else type(error)
    log.error("%s", message, extra={"event": "failed", "error": kind.__name__, "exit_code": exit_code})
    raise SystemExit(exit_code) from None
