"""What a user asks of a multilevel model."""

from typing import Literal, Self

from pydantic import Field, model_validator

from groupscore.common import limits
from groupscore.stages.regression.request import Request


class MultilevelRequest(Request):
    """`effects`, `draws` and `joint_items` each ask for another table in place of the coefficients."""

    method: Literal["pv", "direct", "joint"] = "pv"
    errors: Literal["model", "sandwich"] | None = None
    details: bool = False
    effects: bool = False
    draws: int = Field(0, ge=1, le=limits.PLAUSIBLE_VALUES)
    joint_items: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.effects + bool(self.draws) + self.joint_items > 1:
            raise ValueError("`effects`, `draws` and `joint_items` each give a table of their own. Ask for one.")
        if self.details and (self.effects or self.draws or self.joint_items):
            raise ValueError("`details` adds to the coefficients, which this table replaces. Leave one out.")
        if self.draws and self.method == "pv":
            raise ValueError("`draws` come from a model of the item responses. Use method direct or joint.")
        if self.joint_items and self.method != "joint":
            raise ValueError("`joint_items` are estimated by method joint.")
        if self.errors and self.variance == "taylor":
            raise ValueError("`errors` and Taylor variance are two ways to the standard errors. Leave one out.")
        if self.pool == "average":
            raise ValueError(
                "multilevel fits are not averaged. Use `by`, a level for the samples, or pool total or senate."
            )
        return self
