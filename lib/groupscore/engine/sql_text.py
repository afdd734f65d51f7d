"""Names and texts as Spark's SQL spells them."""

from groupscore.engine.protocol import Location


def as_name(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def as_literal(text: str) -> str:
    """Spark would also fill in a ${variable}, even within quotes."""
    escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\u007B")
    return f"'{escaped}'"


def table_name(location: Location) -> str:
    names = location.address.replace("`", "").split(".") if location.in_catalog else ["delta", location.address]
    return ".".join(map(as_name, names))
