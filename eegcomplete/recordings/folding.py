"""A recording as a channel x time x segment tensor, and the exact way back."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..signals.lowrank.segments import fold, unfold
from . import channels
from .finding import DETECT, Search, opened, survey
from .layout import Recording


def to_tensor(
    inst: Recording,
    *,
    segment: float | None = None,
    picks: Any = None,
    missing: Any = None,
    detect: Any = DETECT,
    annotations: Any = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Return a recording as a channel x time x segment tensor, with its mask.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is not changed.
    segment : float, optional
        The length of a segment in seconds. By default a second of Raw, or a whole Evoked. The
        segments of Epochs are the epochs.
    picks, missing, detect, annotations
        As in :func:`repair`.

    Returns
    -------
    tensor : ndarray, shape (channels, times, segments)
        A copy of the picked channels' data, in the recording's order and with the values of
        missing samples as they are. NaN pads the last segment.
    missing : ndarray of bool
        True for missing samples and for the padding.

    See Also
    --------
    from_tensor : The way back.
    """
    search = Search(missing, picks, detect, annotations)
    samples = opened(inst, search)
    layout, rows = samples.layout, channels.picked(inst.info, picks)
    if segment is None:
        length = max(1, round(layout.sfreq)) if layout.kind == "Raw" else layout.shape[-1]
    elif layout.epoch:
        raise ValueError("The segments of Epochs are the epochs. Leave out segment.")
    elif not 0.5 < segment * layout.sfreq < np.inf:
        raise ValueError(f"segment must be at least a sample long, in seconds; got {segment}.")
    else:
        length = round(segment * layout.sfreq)
    length = min(length, layout.n_times)
    mask = survey(samples, search).missing.take(rows).to_mask(len(rows), 0, layout.n_times)
    return fold(samples.read(rows, 0, layout.n_times), length), fold(mask, length, True)


def from_tensor(tensor: np.ndarray, inst: Recording, *, picks: Any = None) -> Recording:
    """Return a copy of a recording that holds the values of a tensor.

    Parameters
    ----------
    tensor : ndarray, shape (channels, times, segments)
        Shaped like the result of :func:`to_tensor`.
    inst : Raw, Epochs or Evoked
        The recording that the tensor was made from. It is not changed.
    picks : str, list or slice, optional
        What :func:`to_tensor` was given.

    Returns
    -------
    inst : Raw, Epochs or Evoked
        The copy. Other channels, bad marks and annotations are as they were.
    """
    samples = opened(inst, Search(picks=picks), copy=True)
    layout, rows, tensor = samples.layout, channels.picked(inst.info, picks), np.asarray(tensor)
    if tensor.dtype.kind not in "fiu":
        raise TypeError(f"tensor must be an array of real numbers; got values of {tensor.dtype}.")
    length = layout.epoch or max(1, tensor.shape[1] if tensor.ndim == 3 else 1)
    expected = len(rows), length, -(-layout.n_times // length)
    if tensor.shape != expected:
        raise ValueError(
            f"tensor has shape {tensor.shape}; expected (channels, times, segments) such as "
            f"{expected}. Pass the recording and the picks that to_tensor was given."
        )
    samples.write(rows, 0, unfold(tensor, layout.n_times))
    return samples.inst
