"""The front doors that only look: `find_missing` and `find_faults`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .finding import DETECT, Search, opened, survey
from .joint import faults_of_runs
from .layout import Recording
from .progress import log_level


def find_missing(
    inst: Recording,
    *,
    missing: Any = None,
    picks: Any = None,
    detect: Any = DETECT,
    annotations: Any = (),
    events: np.ndarray | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    verbose: bool | str | int | None = None,
) -> np.ndarray:
    """Return the mask that :func:`repair` starts from.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. It is not changed.
    missing, picks, detect, annotations, events, tmin, tmax, verbose
        As in :func:`repair`.

    Returns
    -------
    missing : ndarray of bool
        Shaped like the data of all channels; True means lost. Channels that would not be repaired,
        such as those of other types, are False throughout.
    """
    search = Search(missing, picks, detect, annotations, events, tmin, tmax)
    with log_level(verbose):
        samples = opened(inst, search)
        return samples.layout.mask(survey(samples, search).missing)


def find_faults(
    inst: Recording | Sequence[Recording],
    *,
    missing: Any = None,
    picks: Any = None,
    annotations: Any = (),
    verbose: bool | str | int | None = None,
) -> Any:
    """Find the electrode faults that ``repair(inst, detect="all")`` would repair.

    Each channel is compared with what the other channels and its position predict, band by band.
    A small trained network turns that into the probability of a fault, and its kind. Blinks,
    spikes, seizures and evoked responses stay. Where a fault is only possible, the channel is a
    suspect.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked, or a list of them
        The recording. It is not changed. The runs of a session share one verdict on each channel,
        as in :func:`repair_runs`.
    missing, picks, annotations, verbose
        As in :func:`repair`. What is already marked is not examined, and not listed.

    Returns
    -------
    faults : Faults, or a list of them
        For review, and then for ``repair(inst, missing=faults)``.
    """
    search = Search(missing, picks, "all", annotations)
    with log_level(verbose):
        if isinstance(inst, list | tuple):
            return faults_of_runs(inst, search)
        return survey(opened(inst, search), search).faults
