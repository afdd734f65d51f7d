"""What a plain file's columns are taken for when the user does not say, and which values look like no score."""

import logging
import re
from collections.abc import Collection, Sequence

import numpy as np

from groupscore.common.arrays import Bools, Floats
from groupscore.common.errors import InputError, listing
from groupscore.common.names import all_matches, folded
from groupscore.data.plain_files import PlainTable
from groupscore.files.values import code_text

log = logging.getLogger(__name__)

ID_COLUMN = re.compile(
    r"(student|person|examinee|candidate|respondent|pupil|case)?[ _.]?id|student|person|examinee|candidate"
)
SITE_COLUMNS = ("site", "school", "centre", "center", "location")
_NO_ITEM = re.compile(
    r"|unnamed: ?\d+|.*[ _.]id|row|index|name|weight|form|booklet|room|class|sex|gender|age|grade|group"
    r"|(.*[ _.])?(total|sum)([ _.]?score)?|(raw[ _.]?)?score|raw"
)
_USUAL_MISSING_CODE = re.compile(r"-?(9*[6789]|(7|8)\2+)")


def is_no_item(column: str) -> bool:
    """Whether its name shows it to be an id, a total or a group."""
    name = folded(column)
    return bool(ID_COLUMN.fullmatch(name) or _NO_ITEM.fullmatch(name)) or name in SITE_COLUMNS


def weight_column(table: PlainTable, stated: str | None) -> str | None:
    if stated is not None:
        return None if folded(stated) == "none" else table.column(stated, "for the weight")
    if found := table.find("weight"):
        log.info("Weighting by column '%s'. `--weight none` leaves it unused.", found)
    return found


def usual_missing_codes(scores: Floats) -> Bools:
    return np.array([bool(_USUAL_MISSING_CODE.fullmatch(f"{score:.15g}")) for score in scores], bool)


def missing_code_error(file: str, column: str, codes: Sequence[float]) -> InputError:
    strays = ",".join(map(code_text, codes))
    return InputError(
        f"{file}, column '{column}' holds {strays}, which looks like no score. Give --missing {strays} to leave it "
        "out, or --missing none if it is a score."
    )


def like_missing_codes(scores: Floats) -> Bools:
    """Among a column's distinct scores, in ascending order: codes such as 9, 99 or -9 that stand far from the rest."""
    suspect = usual_missing_codes(scores)
    found, gaps = (scores < 0) & suspect[scores < 0].all(), np.diff(scores[scores >= 0])
    for place, gap in enumerate(gaps):
        beyond = slice(len(scores) - len(gaps) + place, None)
        found[beyond] |= suspect[beyond].all() and gap > 2 * gaps[:place].max(initial=1)
    return found


def item_columns(table: PlainTable, patterns: Sequence[str], taken: Collection[str | None]) -> list[str]:
    """With no patterns, every column that is not put to another use and whose name does not show it to be no item."""
    if patterns:
        return all_matches(patterns, table.columns, f"{table.name} has no item")
    columns = [name for name in table.columns if name not in taken and not is_no_item(name)]
    log_items_taken(columns)
    return columns


def log_items_taken(columns: Sequence[str]) -> None:
    log.info("Taking %d columns for items: %s. `--columns` chooses others.", len(columns), listing(columns, most=60))
