"""What every written file observes: it appears whole or not at all, and its text stays text."""

import contextlib
import io
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from groupscore.common.errors import InputError

MAYBE_FORMULA = r"^[\s\pZ]*[=@+-]|^[\t\r]"
"""In Arrow's syntax, the cells that `as_cell` might change."""

_FORMULA = re.compile(r"\s*[=@]|\s*[+-](?![\d.,eE+-]*$)|[\t\r]")


def as_cell(value: Any) -> Any:
    """A spreadsheet runs a CSV cell that starts like a formula; a leading apostrophe keeps it text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def save_zipped(document: Any, path: Path) -> None:
    """Save a workbook or a Word document. A zip file's writer goes back, which a Databricks volume refuses."""
    content = io.BytesIO()
    document.save(content)
    path.write_bytes(content.getbuffer())


@contextlib.contextmanager
def whole_or_nothing(path: Path) -> Iterator[Path]:
    """A path to write to, which then takes the place of `path`. A pipe or device is written directly."""
    direct = path.exists() and not path.is_file()
    target = path if direct else path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        if not direct:
            target.touch()
        yield target
        if not direct:
            target.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Check the folder.") from None
    finally:
        if not direct:
            with contextlib.suppress(OSError):
                target.unlink()
