"""A variance method as printed tables, charts and papers all name it."""

import re

_METHODS = {
    "jk2": "paired jackknife",
    "jk2-full": "paired jackknife of both halves",
    "jk1": "delete-one jackknife",
    "brr": "balanced repeated replication",
    "fay": "Fay's balanced repeated replication",
}


def method_in_words(variance: str) -> str:
    """A result's variance method for a reader, with no setting's name and no multiplier that changes nothing."""
    named = re.sub(r"[\w-]+(?= with \d+ replicates|$)", lambda name: _METHODS.get(name[0], name[0]), variance)
    return re.sub(r", multiplier 1(?![\d.e])", "", named)
