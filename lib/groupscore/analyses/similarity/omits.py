"""Tells the codes for no answer from the options, in a file that does not declare them."""

import re
from collections.abc import Sequence

import numpy as np

from groupscore.data.file_columns import like_missing_codes
from groupscore.study.scoring import is_special

_USUAL_LETTERS = {"M", "N", "O", "X", "Z", "NR"}
"""What scanners write for missing, multiple, omitted, void and not reached."""


def codes_for_no_answer(items: Sequence[set[str]], keyed: set[str]) -> list[set[str]]:
    """Among each item's codes, as `code_text` spells them. The `keyed` ones are some item's right answer."""
    codes = set().union(*items)
    sure, likely = _never_options(codes) - keyed, _unlike_the_options(codes, keyed) - keyed
    # Beside items of letters, one that is scored 0 and 1, or marked O and X, has no other options.
    return [own & (sure | likely if len(own - sure - likely) > 1 else sure) for own in items]


def _never_options(codes: set[str]) -> set[str]:
    numbers = np.array(sorted(map(int, _whole_numbers(codes))), float)
    found = {code for code in codes if is_special(code) or re.fullmatch(r"[-*?_.#/]+", code)}
    found |= {str(int(number)) for number in numbers[like_missing_codes(numbers)]}
    return found - {"-"} if "+" in codes else found


def _unlike_the_options(codes: set[str], keyed: set[str]) -> set[str]:
    found = {"0"} if {"0", "1", "2", "3"} <= codes and {"1", "2", "3"} <= keyed else set()
    if {"A", "B", "C"} <= codes:
        # Beside an L, or a Y for yes, those letters may be options. So may digits that count from 1.
        if not codes & {"L", "Y"}:
            found |= _USUAL_LETTERS
        if not {"1", "2"} <= codes:
            found |= _whole_numbers(codes)
    return found


def _whole_numbers(codes: set[str]) -> set[str]:
    return {code for code in codes if re.fullmatch(r"-?\d{1,9}", code)}
