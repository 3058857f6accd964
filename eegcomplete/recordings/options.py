"""The one table of the options that say how to fill, and their checks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..signals.settings import FILLS, METHODS, Settings

DEFAULT = Settings()
_RATES = 1e-4  # relative; files round a rate such as 999.412 Hz in different ways


@dataclass(frozen=True)
class Option:
    """One field of `Settings`: what it ``takes``, in words; its test; and its plain form."""

    takes: str
    valid: Callable[[Any], bool]
    plain: Callable[[Any], Any]

    @classmethod
    def among(cls, *choices: Any) -> Option:
        """Return an option that takes one of a few values."""
        takes, plain = " or ".join(map(repr, choices)), type(choices[0])
        return cls(takes, lambda value: np.isscalar(value) and value in choices, plain)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_seed(state: Any) -> bool:
    if isinstance(state, int | np.integer):
        return bool(state >= 0)
    return state is None or isinstance(state, np.random.RandomState | np.random.Generator)


def _seed(state: Any) -> int:
    """Return a plain seed, which the log can record."""
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31 - 1))
    if isinstance(state, int | np.integer):
        return int(state)
    return int(np.random.default_rng(state).integers(2**31 - 1))


OPTIONS = {
    "method": Option.among(*METHODS),
    "fill": Option.among(*FILLS),
    "prior": Option.among(True, False),
    "uncertainty": Option.among(True, False),
    "max_gap": Option(
        "a number of seconds, 0 or more", lambda value: _is_number(value) and value >= 0, float
    ),
    "max_error": Option(
        "a positive number, or None to keep every fill",
        lambda value: value is None or (_is_number(value) and value > 0),
        lambda value: None if value is None else float(value),
    ),
    "random_state": Option("an integer from 0, a NumPy generator or None", _is_seed, _seed),
}


def checked(**given: Any) -> Settings:
    """Return valid settings, or raise an error that names the option and what it takes."""
    for name, value in given.items():
        if not OPTIONS[name].valid(value):
            raise ValueError(f"{name} must be {OPTIONS[name].takes}; got {value!r}.")
    settings = Settings(**{name: OPTIONS[name].plain(value) for name, value in given.items()})
    if not settings.prior and (settings.fill == "draw" or settings.uncertainty):
        raise ValueError("fill='draw' and uncertainty=True need the prior. Leave out prior=False.")
    return settings


def checked_rank(rank: Any, method: str, kind: str) -> str | tuple[int, ...]:
    """Return the rank for one channel type; ``rank`` may be a dict like ``log.rank``."""
    if isinstance(rank, dict):
        rank = rank[kind] if np.size(rank.get(kind, ())) else "auto"
    if isinstance(rank, str) and rank == "auto":
        return rank
    listed = isinstance(rank, list | tuple | np.ndarray) and np.ndim(rank) == 1
    whole = listed and all(
        _is_number(n) and isinstance(n, int | np.integer) and n > 0 for n in rank
    )
    if whole and len(rank) > 1 and (len(rank) == 3) == (method == "tucker"):
        return tuple(map(int, rank))
    form = "(channel, time, segment)" if method == "tucker" else "the TT-ranks (r1, r2)"
    raise ValueError(
        f"rank must be 'auto', {form} as positive integers, or a dict of those by channel type "
        f"as in log.rank; got {rank!r}."
    )


def same_rate(one: float, other: float) -> bool:
    """Tell whether two sampling rates differ by no more than a file's rounding."""
    return bool(np.isclose(one, other, rtol=_RATES))
