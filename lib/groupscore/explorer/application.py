"""The explorer's addresses: the page, its downloads, its search and its static files."""

from __future__ import annotations

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from groupscore.analyses.export.codebook import search
from groupscore.common.errors import InputError, listing
from groupscore.explorer.access import Access
from groupscore.explorer.catalogue import Catalogue
from groupscore.explorer.downloads import MEDIA_TYPES, as_file, file_name
from groupscore.explorer.page import explorer_page, unavailable_page
from groupscore.explorer.refusals import Refused, Unsuitable
from groupscore.explorer.source import Source
from groupscore.explorer.turns import Busy
from groupscore.explorer.view import View, unknown_keys

log = logging.getLogger(__name__)

_NO_RUN = "The results cannot be read just now. Try again in a moment, or tell the person who gave you this link."
_BUSY = "The explorer is busy with other tables. Try again in a moment."
_NO_PAGE = "There is no such page. The explorer has only /, /download.csv and /download.xlsx."
_NO_TABLE = "This table cannot be made. Perhaps no student has all of its variables: try fewer, or others."
_FAULT = "Something went wrong in making this table. Try again, or tell the person who gave you this link."
_REPLACED = "The results have been replaced since you opened the page. These are the present ones."
_LONGEST_SEARCH = 100


def application(source: Source, access: Access) -> Starlette:
    def route(path: str, reply: Callable[[Source, Catalogue, Request], Response]) -> Route:
        return Route(path, partial(_from_the_present_run, reply, source))

    downloads = [route(f"/download.{form}", _download) for form in MEDIA_TYPES]
    static = StaticFiles(packages=[("groupscore.explorer", "static"), ("groupscore.charts", "static")])
    return Starlette(
        routes=[route("/", _page), *downloads, route("/variables", _variables), Mount("/static", static)],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=access)],
        exception_handlers={404: lambda request, error: PlainTextResponse(_NO_PAGE, 404)},
    )


def _from_the_present_run(
    reply: Callable[[Source, Catalogue, Request], Response], source: Source, request: Request
) -> Response:
    try:
        catalogue = source.catalogue()
    except Exception as error:
        _record(error)
        if reply is _page:
            return HTMLResponse(unavailable_page(_NO_RUN), 503)
        return PlainTextResponse(_NO_RUN, 503)
    return reply(source, catalogue, request)


def _page(source: Source, catalogue: Catalogue, request: Request) -> Response:
    view = View.of(request.query_params.multi_items(), catalogue)
    notes = [_REPLACED if _is_of_another_run(catalogue, request) else "", unknown_keys(request.query_params)]
    try:
        answer = source.answer(catalogue, view)
    except Exception as error:
        message, status = _refusal(error)
        status = 200 if isinstance(error, Unsuitable) else status
        return HTMLResponse(explorer_page(catalogue, view, None, notes, message, refused=status != 200), status)
    return HTMLResponse(explorer_page(catalogue, view, answer, notes))


def _download(source: Source, catalogue: Catalogue, request: Request) -> Response:
    """A page can say what it passed over, or that its run is a new one. A file cannot, so it is refused."""
    view, form = View.of(request.query_params.multi_items(), catalogue), Path(request.scope["path"]).suffix[1:]
    if stray := unknown_keys(request.query_params):
        return PlainTextResponse(stray, 400)
    if _is_of_another_run(catalogue, request):
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse(f"./?{request.url.query}", 303)
        return PlainTextResponse(f"That run has been replaced. The present one is {catalogue.run.run}.", 409)
    try:
        answer = source.answer(catalogue, view)
    except Exception as error:
        return PlainTextResponse(*_refusal(error))
    if answer.unmet:
        return PlainTextResponse(f"This table does not offer the choice of {listing(sorted(answer.unmet))}.", 400)
    headers = {"Content-Disposition": f'attachment; filename="{file_name(answer, form)}"'}
    return Response(as_file(answer, form), headers=headers, media_type=MEDIA_TYPES[form])


def _variables(source: Source, catalogue: Catalogue, request: Request) -> Response:
    """The names of those on offer that the `variables` command would find, the best first."""
    words = request.query_params.get("words", "")[:_LONGEST_SEARCH]
    return JSONResponse([each.name for each in search(words, catalogue.searchable)])


def _is_of_another_run(catalogue: Catalogue, request: Request) -> bool:
    return (request.query_params.get("run") or catalogue.run.run) != catalogue.run.run


def _refusal(error: Exception) -> tuple[str, int]:
    """For the reader, with its status. Another error is for the study's author, and may hold students' values."""
    if isinstance(error, Busy):
        return _BUSY, 503
    if isinstance(error, Refused):
        if error.__cause__:
            _record(error.__cause__)
        return str(error), 400
    _record(error)
    return (_NO_TABLE, 422) if isinstance(error, InputError) else (_FAULT, 500)


def _record(error: BaseException) -> None:
    log.warning("A request failed: %s", error, exc_info=None if isinstance(error, InputError) else error)
