"""Carries out a command, and makes its Python call."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from groupscore.api.commands import COMMANDS, Command
from groupscore.api.overwriting import refuse_input_as_output
from groupscore.api.privacy import credentials_masked
from groupscore.api.signatures import docstring_of, signature_of
from groupscore.common.errors import InputError
from groupscore.common.progress import audience, progress_shown
from groupscore.data.study import OpenedStudy
from groupscore.engine.activity import working_on
from groupscore.results.result import Result, runs_read
from groupscore.study.loading import validated
from groupscore.tabulation.asked import in_words


def perform(command: Command, subject: Any, options: Mapping[str, Any]) -> Any:
    """What the request's `run` gives. Both the command line and Python come through here."""
    with credentials_masked(), runs_read() as runs, working_on(command.word):
        request = validated(command.request, dict(options), command.name)
        refuse_input_as_output(options.get("out"), subject, options)
        if isinstance(subject, OpenedStudy):
            _refuse_file_options(request)
        read_before = _last_read(subject)
        with _one_blas_thread(), contextlib.ExitStack() as ready:
            for study in (each for each in (subject, *options.values()) if isinstance(each, OpenedStudy)):
                ready.enter_context(study.ready_for(command.name, request))
            found = request.run(subject) if command.subject else request.run()
        if isinstance(found, Result):
            found = replace(found, runs=found.runs | runs, asked=found.asked or _asked(command, request, subject))
            found = replace(found, origin=_origin(subject))
            # A call that reads every cycle, as trend does, leaves `last_read` as it was.
            if _last_read(subject) is not read_before and (cycle := subject.opened_as or subject.settings.cycle):
                found = replace(found, asked=found.asked | {"cycle": cycle})
            found.announce()
        return found


@functools.cache
def python_call(command: Command, method: bool) -> Callable[..., Any]:
    """The function of the package, or the method of `Study`. It gives a DataFrame in place of a `Result`."""
    signature = signature_of(command, method)
    in_order = [each.name for each in signature.parameters.values() if each.kind == each.POSITIONAL_OR_KEYWORD]
    subject_name = "self" if method else command.subject and command.subject.name

    def call(*arguments: Any, **keywords: Any) -> Any:
        # A keyword that is not in order is left to the request, whose refusal suggests the nearest.
        named = {name: keywords.pop(name) for name in in_order if name in keywords}
        try:
            given = signature.bind_partial(*arguments, **named).arguments | keywords
        except TypeError as error:
            listed = ", ".join(name for name in in_order if name != "self") or "nothing"
            raise TypeError(f"{command.name}(): {error}. It takes {listed} in order, and the rest by name.") from None
        # Checking an option may read it twice, which would leave a generator empty.
        options = {name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()}
        subject: Any = options.pop(subject_name or "", None)
        _check_subject(command, subject)
        with progress_shown(command.name, audience()):
            found = perform(command, subject, options)
        if not isinstance(found, Result):
            return found

        from groupscore.api.frame import ResultFrame

        return ResultFrame.of(found, _margins_of(subject, options) if command.name == "regress" else None)

    call.__name__, call.__doc__, call.__module__ = command.name, docstring_of(command, method), "groupscore"
    call.__qualname__ = f"Study.{command.name}" if method else command.name
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _margins_of(study: OpenedStudy, options: Mapping[str, Any]) -> Callable[..., Any] | None:
    """The call that gives the margins of a regression with these options, if its kind has any."""
    if validated(COMMANDS["regress"].request, dict(options), "regress").model != "pv":
        return None
    margins = COMMANDS["margins"]
    shared = {name: value for name, value in options.items() if name in margins.request.model_fields}
    return functools.partial(python_call(margins, True), study, **copy.deepcopy(shared))


def names_study_file(subject: Any) -> bool:
    return isinstance(subject, str | os.PathLike) and os.fspath(subject).lower().endswith((".yaml", ".yml"))


def _check_subject(command: Command, subject: Any) -> None:
    if names_study_file(subject):
        raise InputError(f"{subject} is a study file. Open it with groupscore.Study.load, and give the study.")
    if subject is None and command.subject and not command.subject.optional:
        raise InputError(f"{command.name}: `{command.subject.name}` is required. {command.subject.help}")


def _refuse_file_options(request: Any) -> None:
    for each in request.declared():
        if each.option.for_file and each.name in request.model_fields_set:
            value = getattr(request, each.name)
            if hasattr(value, "columns") or value != each.default:
                raise InputError(f"{each.flag} is for a plain file. A study file says that itself.")


def _asked(command: Command, request: Any, subject: Any) -> dict[str, Any]:
    known = (subject.settings, subject.last_read) if isinstance(subject, OpenedStudy) else ()
    return in_words(command.name, dict(request), *known)


def _last_read(subject: Any) -> Any:
    return subject.last_read if isinstance(subject, OpenedStudy) else None


def _origin(subject: Any) -> tuple[str, ...]:
    """The fingerprints of the weights and the plausible values that were read."""
    stages = subject.last_read.stages if isinstance(subject, OpenedStudy) and subject.last_read else {}
    return tuple(stages[name].fingerprint for name in ("ingest", "condition") if name in stages)


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The engines already use every core, and BLAS's own threads would fight them."""
    import numpy  # noqa: F401  (BLAS must be loaded before it can be limited)

    with _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@functools.lru_cache(1)
def _thread_pools(modules: int) -> Any:
    """The search is slow, and only a newly imported module can have brought another pool."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
