"""The three kinds of address: a path, a URL, and a name in a catalog."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# In abfss://container@account the part before the @ is no secret. A secret key may hold a slash.
_USER = re.compile(r"(?<=://)(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)(?:[^\s/@:]*:\S*|[^\s/@]+)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s=]*=[^\s'\"]*?(?=[.,:;)\]]*(?:[\s'\"]|$))")
# A space in a path hides where its URL began, so Azure's signature is also known by its name.
_SIGNATURE = re.compile(r"(?<=[?&]sig=)[\w%+/=]+")


@dataclass(frozen=True)
class CatalogTable:
    """An input that a study names by `table`. `open` gives a Spark DataFrame of a name, as the table stands now."""

    name: str
    open: Callable[[str], Any] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"the table {self.name}"


def is_catalog_name(address: str) -> bool:
    """Whether a lake's address has the form catalog.schema. A name may have hyphens, and SQL's backticks."""
    return bool(re.fullmatch(r"`?[\w-]+`?(\.`?[\w-]+`?)+", address))


def is_url(address: str) -> bool:
    """Hadoop writes one slash where there is no host, as in dbfs:/mnt. One letter is a Windows drive."""
    return "://" in address or bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", address))


def inside(address: str, name: str) -> str:
    """The address of something in a folder. A URL keeps its query at the end."""
    folder, query = split_query(address)
    return f"{folder.rstrip('/')}/{name}{query}"


def split_query(address: str) -> tuple[str, str]:
    """An address up to its query, and the query with its question mark. One with no = after it is a glob's."""
    before, mark, after = address.rpartition("?")
    return (before, mark + after) if is_url(address) and mark and "=" in after else (address, "")


def without_credentials(text: str) -> str:
    """The text with the user, the password and the query of each URL in it masked."""
    return _SIGNATURE.sub("***", _QUERY.sub(r"\1?***", _USER.sub("***@", text)))
