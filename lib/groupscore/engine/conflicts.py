"""Commits that meet others. Contenders for the lease collide, and so can a killed run's last job.

A writer numbers its commits as Delta's application transactions. Delta takes none whose number is not above the
writer's last, so committing the highest number in a writer's name shuts it out. Spark passes over such a commit
with no error, so a writer's commits to one table must follow each other: of two at once, one could be lost.
"""

import itertools
import random
import time
from collections.abc import Callable

from groupscore.common.errors import LakeBusyError

_ATTEMPTS, _LONGEST_PAUSE = 6, 0.5
SHUT_OUT = 2**63 - 1
commit_numbers = itertools.count(1)


def taken_over(address: str) -> LakeBusyError:
    return LakeBusyError(
        f"This run stalled for longer than lease_seconds, and another took over {address}. Nothing that it wrote since "
        "then counts. Run again."
    )


def retried(commit: Callable[[], object], is_conflict: Callable[[Exception], bool]) -> None:
    """A commit that conflicts has changed nothing, so it is safe to make it again."""
    for _ in range(_ATTEMPTS - 1):
        try:
            commit()
            return
        except Exception as error:
            if not is_conflict(error):
                raise
        time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))
    commit()
