"""Tells the codes for no answer from the options, in a file that does not declare them."""

import re

import numpy as np

from groupscore.data.file_columns import like_missing_codes
from groupscore.study.scoring import is_special

_USUAL_LETTERS = {"M", "N", "O", "X", "Z", "NR"}
"""What scanners write for missing, multiple, omitted, void and not reached."""


def codes_for_no_answer(codes: set[str], keyed: set[str]) -> set[str]:
    """Among all the items' `codes`, as `code_text` spells them. The `keyed` ones are some item's right answer."""
    numbers = np.array(sorted(int(code) for code in codes if re.fullmatch(r"-?\d{1,9}", code)), float)
    found = {code for code in codes if is_special(code) or re.fullmatch(r"[-*?_.#/]+", code)}
    found |= {str(int(number)) for number in numbers[like_missing_codes(numbers)]}
    if {"A", "B", "C"} <= codes:
        # Beside an L, or a Y for yes, those letters may be options. So may digits that count from 1.
        if not codes & {"L", "Y"}:
            found |= _USUAL_LETTERS
        if not {"1", "2"} <= codes:
            found |= {str(int(number)) for number in numbers}
    if {"0", "1", "2", "3"} <= codes and {"1", "2", "3"} <= keyed:
        found.add("0")
    return (found & codes) - keyed
