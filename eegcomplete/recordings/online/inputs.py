"""Checks of what a stream and a transformer are given."""

from __future__ import annotations

from typing import Any

import mne
import numpy as np

from ..options import same_rate


def check_info(info: object) -> None:
    """Refuse what is not an Info."""
    if not isinstance(info, mne.Info):
        raise TypeError(
            f"info must be an mne.Info, such as raw.info; got {type(info).__name__}. For an "
            "array, make one with mne.create_info(names, sfreq, 'eeg')."
        )


def check_rate(sfreq: float, info: mne.Info, what: str) -> None:
    """Refuse another sampling rate than that of ``info``, but for a file's rounding."""
    if not same_rate(sfreq, info["sfreq"]):
        raise ValueError(
            f"The sampling rate of the {what} is {sfreq:g} Hz, and that of info "
            f"{info['sfreq']:g} Hz. Resample, so that you learn and repair at one rate."
        )


def real_array(values: Any, name: str) -> np.ndarray:
    """Return a floating-point copy, with NaN for the masked entries of a masked array."""
    try:
        array = np.asanyarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is no array: its rows differ in length.") from error
    if array.dtype.kind not in "fiu":
        raise TypeError(
            f"{name} must be an array of real numbers, with NaN where samples are lost; got "
            f"{type(values).__name__} of type {array.dtype}."
        )
    array = array.astype(array.dtype if array.dtype.kind == "f" else float, order="C")
    return array if type(array) is np.ndarray else np.asarray(np.ma.filled(array, np.nan))


def in_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return finite values in a stream's type. Integers are rounded, and stop at its limits."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = values.round().clip(limits.min, np.nextafter(limits.max + 1.0, 0))
    return values.astype(dtype)
