"""Where each jurisdiction stands on a map of tiles."""

from __future__ import annotations

from dataclasses import dataclass

from groupscore.common.names import folded
from groupscore.explorer.levels import Level

_LAYOUT = """
    AK .. .. .. .. .. .. .. .. .. ME
    .. .. .. .. .. WI .. .. .. VT NH
    WA ID MT ND MN IL MI .. NY MA ..
    OR NV WY SD IA IN OH PA NJ CT RI
    CA UT CO NE MO KY WV VA MD DE ..
    .. AZ NM KS AR TN NC SC DC .. ..
    .. .. .. OK LA MS AL GA .. .. ..
    HI .. .. TX .. .. .. .. FL .. ..
"""
_STATES = """
    1 AL Alabama, 2 AK Alaska, 4 AZ Arizona, 5 AR Arkansas, 6 CA California, 8 CO Colorado, 9 CT Connecticut,
    10 DE Delaware, 11 DC District of Columbia, 12 FL Florida, 13 GA Georgia, 15 HI Hawaii, 16 ID Idaho,
    17 IL Illinois, 18 IN Indiana, 19 IA Iowa, 20 KS Kansas, 21 KY Kentucky, 22 LA Louisiana, 23 ME Maine,
    24 MD Maryland, 25 MA Massachusetts, 26 MI Michigan, 27 MN Minnesota, 28 MS Mississippi, 29 MO Missouri,
    30 MT Montana, 31 NE Nebraska, 32 NV Nevada, 33 NH New Hampshire, 34 NJ New Jersey, 35 NM New Mexico,
    36 NY New York, 37 NC North Carolina, 38 ND North Dakota, 39 OH Ohio, 40 OK Oklahoma, 41 OR Oregon,
    42 PA Pennsylvania, 44 RI Rhode Island, 45 SC South Carolina, 46 SD South Dakota, 47 TN Tennessee, 48 TX Texas,
    49 UT Utah, 50 VT Vermont, 51 VA Virginia, 53 WA Washington, 54 WV West Virginia, 55 WI Wisconsin, 56 WY Wyoming
"""
_ENTRIES = [entry.strip().split(maxsplit=2) for entry in _STATES.split(",")]
_BY_NAME = {folded(word): postal for _, postal, name in _ENTRIES for word in (postal, name)}
_BY_FIPS = {int(fips): postal for fips, postal, _ in _ENTRIES}
# Several countries' codes are also states', so a few matches make no map.
_SHARE_OF_STATES = 0.75


@dataclass(frozen=True)
class Tiles:
    """`grid` has a postal code, or none, and the jurisdiction there, if any. `others` have no place on it.

    Jurisdictions that are no states get no map.
    """

    grid: list[tuple[str, Level | None]]
    others: list[Level]


def tiles(variable: str, jurisdictions: list[Level]) -> Tiles:
    """States are known by name or postal code, or by number where the variable's name says FIPS."""
    states: dict[str, Level] = {}
    for level in jurisdictions:
        is_fips = "fips" in folded(variable) and level.in_address.isdecimal()
        fips = _BY_FIPS.get(int(level.in_address)) if is_fips else None
        if postal := _BY_NAME.get(folded(level.label), fips):
            states.setdefault(postal, level)
    if len(states) < _SHARE_OF_STATES * len(jurisdictions):
        return Tiles([], [])
    grid = [(postal.strip("."), states.get(postal)) for postal in _LAYOUT.split()]
    return Tiles(grid, [level for level in jurisdictions if level not in states.values()])
