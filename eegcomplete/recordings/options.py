"""Checks of the options that say how to fill, and of sampling rates."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from ..signals.outcome import Settings

_RATES = 1e-4  # relative; files round a rate such as 999.412 Hz in different ways


def checked(
    *,
    method: Any = "tucker",
    prior: Any = True,
    max_gap: Any = 0.1,
    max_error: Any = 0.9,
    fill: Any = "mean",
    uncertainty: Any = False,
    random_state: Any = 0,
) -> Settings:
    """Return valid settings, or raise an error that names the option and what it takes."""
    _choice("method", method, ("tucker", "tt"))
    _choice("fill", fill, ("mean", "draw"))
    _choice("prior", prior, (True, False))
    _choice("uncertainty", uncertainty, (True, False))
    if not _is_number(max_gap) or not max_gap >= 0:
        raise ValueError(f"max_gap must be a number of seconds, 0 or more; got {max_gap!r}.")
    if max_error is not None and (not _is_number(max_error) or not max_error > 0):
        raise ValueError(
            f"max_error must be a positive number, or None to keep every fill; got {max_error!r}."
        )
    if not prior and (fill == "draw" or uncertainty):
        raise ValueError("fill='draw' and uncertainty=True need the prior. Leave out prior=False.")
    return Settings(
        method=method,
        prior=bool(prior),
        max_gap=float(max_gap),
        max_error=None if max_error is None else float(max_error),
        fill=fill,
        uncertainty=bool(uncertainty),
        random_state=_seed(random_state),
    )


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


def _choice(name: str, value: Any, allowed: tuple) -> None:
    if not np.isscalar(value) or value not in allowed:
        raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}.")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _seed(state: Any) -> int:
    """Return a plain seed, which the log can record."""
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**31 - 1))
    if state is None or isinstance(state, np.random.Generator):
        return int(np.random.default_rng(state).integers(2**31 - 1))
    if not isinstance(state, int | np.integer) or state < 0:
        raise ValueError(
            f"random_state must be an integer from 0, a NumPy generator or None; got {state!r}."
        )
    return int(state)
