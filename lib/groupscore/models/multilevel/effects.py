"""What the data say of each cluster's effects."""

from dataclasses import dataclass

from groupscore.common.arrays import Floats


@dataclass(frozen=True)
class Effects:
    """One level's posterior means (cluster, effect) and covariances (cluster, effect, effect)."""

    mean: Floats
    covariance: Floats
