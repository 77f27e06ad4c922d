"""What `torch.compile`'s `mode` and `options` ask for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields

MODES: dict[str, dict[str, bool]] = {
    "default": {},
    "reduce-overhead": {"graph_replay": True},
    "max-autotune": {"graph_replay": True, "tunes": True},
    "max-autotune-no-cudagraphs": {"tunes": True},
}


@dataclass(frozen=True)
class Settings:
    strict: bool = False
    own_products: bool | None = None  # by default, those that cinn is known to do as quickly
    eager_random: bool = False
    graph_replay: bool = False
    tunes: bool = False

    @staticmethod
    def of(mode: str | None, options: Mapping[str, object]) -> Settings:
        if mode is not None and mode not in MODES:
            raise ValueError(f'backend="cinn" has no mode "{mode}"; its modes are {", ".join(MODES)}')
        known = [field.name for field in fields(Settings)]
        for name in options:
            if name not in known:
                raise ValueError(f'backend="cinn" has no option "{name}"; its options are {", ".join(known)}')
        given = MODES[mode or "default"] | {name: bool(value) for name, value in options.items()}
        return Settings(**({"own_products": True} if given.get("strict") else {}) | given)
