"""`deepmdp agents`."""

from collections.abc import Mapping
from typing import Any

from deepmdp import text
from deepmdp.objectives.config import ObjectiveConfig
from deepmdp.settings import flag

_IN_COLUMNS = ("phased", "transition_loss", "target", "horizon")


def preset_table(presets: Mapping[str, Mapping[str, Any]]) -> str:
    header = ("agent", "the encoder's losses", "distance", "target", "steps", "other flags")
    return text.table(header, (_row(name, settings) for name, settings in presets.items()))


def _row(name: str, settings: Mapping[str, Any]) -> list[str]:
    config = ObjectiveConfig.restore({key: settings[key] for key in settings.keys() & ObjectiveConfig.types()})
    terms = [term if weight == 1 else f"{weight:g} {term}" for term, weight in config.term_weights().items()]
    others = {key: value for key, value in settings.items() if key not in _IN_COLUMNS and not key.endswith("_weight")}
    return [
        name,
        " + ".join(terms if config.phased else ["RL", *terms]),
        config.transition_loss if config.transition_weight else "",
        config.target if config.needs_target else "",
        str(config.horizon) if config.transition_weight else "",
        " ".join(flag(key) if value is True else f"{flag(key)} {value}" for key, value in others.items()),
    ]
