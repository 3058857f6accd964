"""The learned decision: two small networks that turn evidence into log odds.

Both treat all channels alike, and pass messages between neighbours and over the whole cap, so one
set of weights serves any cap. ``benchmarks/detector/train.py`` learns the weights. It runs these
same functions on PyTorch's tensors, which is why they take the array library as ``xp``.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from .. import causes

# The outputs are the log odds of a fault, and then a logit for each of these kinds.
KINDS = (
    causes.NOISY,
    causes.HISS,
    causes.MAINS,
    causes.DRIFT,
    causes.POP,
    causes.STEP,
    causes.FLOATING,
    causes.SILENT,
    causes.INVERTED,
    causes.SCALED,
    causes.SWAPPED,
    causes.MOVEMENT,
    causes.REFERENCE,
)
ROUNDS = 2  # of messages between whole channels
REACHES = (1, 2, 6, 24)  # windows that each round of the second network looks back and ahead

Weights = Mapping[str, Any]


@cache
def weights() -> Weights:
    """Return the weights that come with the package."""
    with files(__package__).joinpath("weights.npy").open("rb") as file:
        stored = np.load(file)
    return {name: stored[name].astype(np.float32) for name in stored.dtype.names}


def judge_channels(w: Weights, profile: Any, links: Any) -> Any:
    """Return (..., channels, outputs) for faults that last throughout, from a `Profile`."""
    state = _layer(w, "channel_mix", _layer(w, "channel_in", profile).clip(0))
    for number in range(ROUNDS):
        name = f"channel{number}"
        message = _layer(w, name, state) + state.mean(-2)[..., None, :] @ w[f"{name}_all"]
        message += links[..., 0, :, :] @ state @ w[f"{name}_near"]
        message += links[..., 1, :, :] @ state @ w[f"{name}_partner"]
        state = state + message.clip(0) @ w[f"{name}_out"]
    return _layer(w, "channel_out", state)


def judge_windows(w: Weights, features: Any, profile: Any, links: Any, xp: Any = np) -> Any:
    """Return (windows, ..., channels, outputs) for faults that begin or end somewhere."""
    usual = _layer(w, "usual_in", profile).clip(0) @ w["usual_out"]
    state = _layer(w, "window_mix", (_times(features, w["window_in"]) + usual).clip(0))
    count = len(state)
    for number, reach in enumerate(REACHES):
        name = f"window{number}"
        margin = xp.zeros((reach, *state.shape[1:]), dtype=state.dtype)
        sums = _moving_sum(xp.concatenate([margin, state, margin]), reach)
        message = _times(state, w[name]) + _times(links[..., 0, :, :] @ state, w[f"{name}_near"])
        message += _times(sums[:count], w[f"{name}_before"] / reach)
        message += _times(sums[reach + 1 :], w[f"{name}_after"] / reach)
        message += (state.mean(-2) @ w[f"{name}_all"] + w[f"{name}_bias"])[..., None, :]
        state = state + _times(message.clip(0), w[f"{name}_out"])
    return _layer(w, "window_out", state)


def _moving_sum(values: Any, count: int) -> Any:
    """Return the sums of ``count`` successive rows, by doubling: ``cumsum`` is slow along them."""
    if count == 1:
        return values
    halves = _moving_sum(values, count // 2)
    sums = halves[: -(count // 2)] + halves[count // 2 :]
    return sums[:-1] + values[count - 1 :] if count % 2 else sums


def _layer(w: Weights, name: str, inputs: Any) -> Any:
    return _times(inputs, w[name]) + w[f"{name}_bias"]


def _times(inputs: Any, matrix: Any) -> Any:
    """Return ``inputs @ matrix`` as one product, which is faster than one for each window."""
    return (inputs.reshape(-1, len(matrix)) @ matrix).reshape(*inputs.shape[:-1], -1)
