"""Sets the student files of one study beside each other, to find one that loses answers or codes a variable otherwise.

Files may rightly differ, as those of booklets, grades and countries do, so only what the others contradict is refused.
"""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Hashable

from groupscore.common.batches import Sums
from groupscore.common.errors import InputError, are_categories, fit_for_a_log, listing
from groupscore.common.names import bare, folded, plain_number, spelt
from groupscore.files.values import code_text
from groupscore.lake.variables import BACKGROUND
from groupscore.pipeline.ingest.columns import FileColumns, VariableRule, design_columns
from groupscore.pipeline.ingest.stored_files import Profiles
from groupscore.study.item_status import part_of, refuse_misspelt
from groupscore.study.item_table import ItemTable
from groupscore.study.settings import Settings

log = logging.getLogger(__name__)

_FEW_CODES = 20
# Each state or country has codes of its own for these.
_PLACE_OR_ID = re.compile(r"(id-?)?(district|school|county|region|class|teacher|stratum)-?(id|code|name|number)?|.*-id")


def check_items(files: list[FileColumns], profiles: Profiles, items: ItemTable, settings: Settings) -> None:
    """Refuse a file that misnames or drops items which the others have, and else say which items each lacks."""
    names, stated = items.presented, {*map(folded, settings.variables), *design_columns(settings)}
    unlike = list({frozenset(file.items): file for file in files}.values())
    scored, lacking = set(range(len(items.names))), []
    for file in files:
        absent = sorted({place for other in unlike for place in other.items} - file.items.keys())
        # A column that stands beside such an item in another file is not that item under a wrong name.
        beside = {name for other in unlike if other.items.keys() - file.items.keys() for name in other.variables}
        own = [column for name, column in file.variables.items() if name not in stated and name not in beside]
        present = [names[place] for place in file.items]
        refuse_misspelt(file.file, [names[place] for place in absent], present, own, affixes=True)
        for other in (each for each in unlike if each.items.keys() & scored > file.items.keys() & scored):
            if holes := _holes(file, other, profiles[other.index], items):
                raise InputError(
                    f"{file.file} has no column for the item {listing(names[place] for place in holes)}, but has most "
                    f"of the items that go with it in {other.file}. Add the column, and leave it empty if nobody was "
                    "given the item."
                )
        if not_given := [names[place] for place in absent if place in scored]:
            lacking.append(f"{file.file} ({listing(not_given, most=6)})")
    if lacking:
        log.warning(
            "Some files have no column for items that others have, so their students count as not given those: %s.",
            listing(lacking),
        )


def _holes(file: FileColumns, fuller: FileColumns, profile: Sums, items: ItemTable) -> list[int]:
    """The operational items that the file lacks from a block of which it has most.

    Where the item table names no block or form, a block is a subscale's items that the same students took in `fuller`.
    """
    blocks: dict[Hashable, list[int]] = defaultdict(list)
    for place, record in enumerate(items.records):
        if place in fuller.items and any(part_of(record)):
            blocks[part_of(record)].append(place)
        elif "takers" in profile and profile["takers"][place]:
            blocks[profile["takers"][place], items.subscale_of_item[place]].append(place)
    gaps = (([place for place in block if place not in file.items], len(block)) for block in blocks.values())
    return sorted(place for absent, size in gaps if len(absent) < size / 2 for place in absent)


def check_codes(
    files: list[FileColumns], profiles: Profiles, rules: dict[str, VariableRule], settings: Settings
) -> None:
    """A variable has one type and one set of categories, so one file's slip would change every file's results."""
    recoded = {folded(name) for rule in settings.derive.values() if rule.recode for name in rule.sources}
    main = set(map(folded, settings.conditioning.main))
    for name, rule in rules.items():
        if rule.variable.role != BACKGROUND or rule.type == "number" or _PLACE_OR_ID.fullmatch(spelt(name)):
            continue
        seen = {file.file: profiles[file.index]["variables"][name] for file in files}
        seen = {file: found for file, found in seen.items() if found.keys() & {"number", "text"}}
        codes = {file: _codes(found) for file, found in seen.items()}
        is_named = rule.variable.declared or name in main
        is_national_option = len(seen) <= len(files) / 2 and not is_named
        # One value to a file, such as its state or grade, only tells the files apart.
        if name in recoded or is_national_option or all(own and len(own) == 1 for own in codes.values()):
            continue
        labels = {_spelling(code): folded(label) for code, label in rule.variable.labels.items()}
        texts = [file for file in seen if "text" in seen[file]]
        if rule.type is None and len(texts) <= len(seen) / 2:
            for file in texts:
                if not ((own := codes[file]) and own <= labels.keys()):
                    _refuse_text(file, rule.variable.name, seen[file]["text"])
        if texts or labels or is_named:
            _refuse_other_codes(rule.variable.name, {file: own for file, own in codes.items() if own}, labels, seen)


def _refuse_text(file: str, name: str, text: Sums) -> None:
    what = fit_for_a_log(text["stray"].value, "text") if "stray" in text else "numbers stored as text"
    raise InputError(
        f"{file}, column '{name}': it holds {what}, where other files have only numbers, and that would make {name} a "
        f"category in all of them. Correct the file. Or under variables.{name} list the text in `missing`, or state "
        "`type: number` or `type: category`."
    )


def _refuse_other_codes(name: str, codes: dict[str, set[str]], labels: dict[str, str], seen: dict[str, Sums]) -> None:
    """Where most files agree on a few codes, as they do not on their districts, no file may have only others."""
    holders = Counter(code for own in codes.values() for code in own)
    usual = {code for code, files in holders.items() if files > len(codes) / 2}
    agreed = {code for own in codes.values() if own & usual for code in own}
    if not (1 < len(usual) <= _FEW_CODES and len(usual) >= len(agreed) / 2):
        return
    for file, own in codes.items():
        if len(own) > 1 and not own & agreed:
            if own | usual <= labels.keys() and {labels[code] for code in own} - {labels[code] for code in usual}:
                continue
            cells = sum(seen[file][kind]["valid"] for kind in ("number", "text") if kind in seen[file])
            shown = f" ({listing(sorted(own))})" if are_categories(len(own), cells) else ""
            raise InputError(
                f"{file}, column '{name}': its codes{shown} are none of those that most files use, so its students "
                f"would be in categories apart. Correct the file, or recode both sets with `derive`. If they are other "
                f"categories, give every code its own label in variables.{name}.labels."
            )


def _codes(found: Sums) -> set[str] | None:
    """None if there are too many to keep."""
    levels = [found[kind]["levels"].members for kind in ("number", "text") if kind in found]
    return None if None in levels else {_spelling(level) for each in levels for level in each}


def _spelling(code: object) -> str:
    return code_text(bare(str(plain_number(code))))
