"""The settings that each stage depends on. Its fingerprint and the check for stale results both come from here."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from groupscore.study.sections.data import DataKeys
from groupscore.study.sections.design import DesignKeys
from groupscore.study.sections.operations import OperationKeys
from groupscore.study.sections.results import Table
from groupscore.study.settings import Settings

# A section stands for all of its keys, but for those that are listed by themselves.
_STAGES_OF = {
    **dict.fromkeys(["preset", *DataKeys.model_fields, *DesignKeys.model_fields], ("ingest",)),
    "waves": ("ingest",),
    "panel": ("ingest",),
    "panel.drift": ("calibrate",),
    "scoring": ("calibrate",),
    "calibration": ("calibrate",),
    "calibration.origin": ("condition",),
    "conditioning": ("condition",),
    "conditioning.main": ("condition", "quality"),
    "reporting_scales": ("condition",),
    "seed": ("condition",),
    "quality.dif": ("quality",),
    "reporting": ("quality", "estimate"),
    "reporting.confidence": ("estimate",),
    "reporting.errors": ("estimate",),
    "design.variance_values": ("estimate",),
    "individual_scores": (),
    "levels": ("estimate",),
    "tables": ("estimate",),
}
PATHS = ("path", "layout")
TABLE_FILES = ("items", "scales")

# Format 1 hashed these inner keys even at their defaults. A key that is added later counts once it is set, so that
# adding it leaves the published runs readable. Never add to this list.
_ALWAYS_HASHED = frozenset(
    """at base by calibration cap classes conditioning count cuts definition difficulty encoding family fay
    guessing label labels level log_slope match mean method missing models multiple name nonresponse
    not_presented not_reached omitted on other otherwise pool poststratify prefix probability rake recode
    reference respondents role score sd share_of_chance sheet size source spread statistic times_mean
    times_median totals trim type unscorable variance weight where""".split()  # noqa: SIM905
)


def stages_of(key: str, settings: Settings) -> tuple[str, ...]:
    """The stages that apply a key of `plain_settings`. Those that come after them change too."""
    if key == "seed" and settings.design.method == "bootstrap":
        return ("ingest", "condition")
    return _STAGES_OF.get(key) or _STAGES_OF.get(key.partition(".")[0], ())


def settings_of(stage: str, settings: Settings) -> dict[str, Any]:
    """What a stage's fingerprint takes from the settings. It adds the content of its files itself."""
    return {key: value for key, value in plain_settings(settings).items() if stage in stages_of(key, settings)}


def plain_settings(settings: Settings) -> dict[str, Any]:
    """Plain values under keys such as `seed` and `design.weight`, without the paths."""
    found: dict[str, Any] = {}
    for key, value in settings:
        if key in (*TABLE_FILES, *OperationKeys.model_fields) or (key == "imputed" and value is None):
            continue
        section = _fields(value) if isinstance(value, BaseModel) else value if isinstance(value, dict) else {"": value}
        found |= {f"{key}.{inner}".rstrip("."): _plain(each) for inner, each in section.items()}
    return found


def _fields(model: BaseModel) -> dict[str, Any]:
    known = type(model).model_fields
    return {key: value for key, value in model if key not in PATHS and not known[key].exclude}


def _plain(value: Any) -> Any:
    """Keys become text, because codes of several types cannot be sorted."""
    if isinstance(value, BaseModel):
        known = type(value).model_fields
        # Format 1 had a `base` in weighting, but none in tables.
        always = _ALWAYS_HASHED - {"base"} if isinstance(value, Table) else _ALWAYS_HASHED
        value = {
            key: each
            for key, each in _fields(value).items()
            if key in always or each != known[key].get_default(call_default_factory=True)
        }
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value
