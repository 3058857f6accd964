"""Repairing a stream chunk by chunk, from its past and present alone."""

from __future__ import annotations

import warnings
from contextlib import nullcontext
from typing import Any

import mne
import numpy as np

from ...signals.online.quality import State
from ...signals.threads import own_threads
from .. import options
from ..finding import DETECT, Search
from ..model import Model
from ..options import DEFAULT
from ..wording import listing
from .agreement import Agreement
from .inputs import check_info, check_rate, in_type, real_array
from .parts import Part, parts_of
from .report import FillReport, beyond, blank_report

_LARGEST = 1e25  # in any unit; a corrupt sample is read as no larger, so that no square overflows
_THREADED = 90  # channels, from which BLAS would spread a product over threads, at a loss
_EARLY = 5.0  # seconds in which a channel that is zero is looked for
_LEARNING = (
    "The stream has not yet learned its channels, which takes some seconds of EEG. Until then a "
    "lost sample only holds the last value, and is flagged in stream.report.unreliable."
)


class Stream:
    """Repair EEG as it arrives, with no delay, and tell each electrode's state.

    A Kalman filter fills each lost sample from the past and from the other channels at that
    instant. The result does not depend on how the stream is cut into chunks.

    Parameters
    ----------
    model : Model or None
        What :func:`fit` learned from a calibration run with the same electrodes in place, at the
        stream's rate and in its reference and unit. With None, the stream learns from its own
        samples and keeps doing so. Until it has a first model, every fill is unreliable.
    info : mne.Info
        The stream's channels, in the order of a chunk's rows. They are matched to the model's by
        name. Those in ``info["bads"]`` are always filled. Channels of types that the model lacks,
        such as triggers, pass through.
    detect : "all", or list of {"nan", "flat", "rail", "glitch"}
        What counts as lost, as in :func:`repair`; NaN and inf always do. "all" adds electrode
        faults. What is found informs no fill, whether or not it is replaced.
    max_gap, max_error : float
        As in :func:`repair`. Fills beyond them are still written, and are flagged in ``report``.

    Attributes
    ----------
    report : FillReport
        Which samples of the last chunk were filled, and how far to trust them.
    n_times : int
        The samples so far.

    Examples
    --------
    >>> stream = eegcomplete.Stream(None, info)  # doctest: +SKIP
    >>> clean = stream.repair(chunk)  # doctest: +SKIP
    >>> [name for name, state in stream.quality.items() if state != "fine"]  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Model | None,
        info: mne.Info,
        *,
        detect: Any = DETECT,
        max_gap: float = DEFAULT.max_gap,
        max_error: float | None = DEFAULT.max_error,
    ) -> None:
        if not isinstance(model, Model | None):
            raise TypeError(
                "A Stream needs a model from eegcomplete.fit, or None to learn as it goes; got "
                f"{type(model).__name__}."
            )
        check_info(info)
        if model:
            if not (model.parts and model.sfreq):
                raise ValueError(
                    "A study's model says how channels relate, but not how they move in time. Give "
                    "a Stream the model that eegcomplete.fit makes of a calibration run, or None."
                )
            check_rate(model.sfreq, info, "model")
        self._settings = options.checked(max_gap=max_gap, max_error=max_error)
        self._info, detect = info.copy(), Search(detect=detect).detect
        self._bad = np.isin(info.ch_names, info["bads"])
        self._parts = parts_of(model, self._info, self._settings, detect)
        self._agreement = Agreement(model, self._info, self._parts) if model else None
        # Work in another thread sets BLAS's threads, and with them the rounding of large products.
        self._threads = own_threads if info["nchan"] > _THREADED else nullcontext
        self._warned: set[str] = set()
        self.report = blank_report((info["nchan"], 0))
        self.n_times = 0

    @property
    def quality(self) -> dict[str, State]:
        """Each electrode's present state, by its name.

        A state is one of the strings "fine", "flat", "railed", "noisy", "mains", "floating",
        "lost" and "unknown", and its ``reason`` says more. It does not depend on ``detect``, and
        reading it changes no fill.
        """
        states = {row: state for part in self._parts for row, state in part.states().items()}
        return {self._info.ch_names[row]: states[row] for row in sorted(states)}

    def repair(self, chunk: np.ndarray, *, missing: np.ndarray | None = None) -> np.ndarray:
        """Return a repaired copy of the next samples, and describe it in ``report``.

        Parameters
        ----------
        chunk : ndarray, shape (channels, times)
            Any number of samples, with NaN where one is lost. For a packet that never arrived,
            pass as many columns of NaN. A chunk that is refused leaves the stream as it was.
        missing : ndarray of bool, shape (channels, times) or (channels,), optional
            Further samples that are lost, as an amplifier's lead-off flags tell.

        Returns
        -------
        repaired : ndarray, shape (channels, times)
            Of the chunk's floating-point type, and finite in the repaired channel types.
        """
        return self._repair(chunk, missing, self._bad)

    def callback(
        self, data: np.ndarray, timestamps: np.ndarray, info: mne.Info
    ) -> tuple[np.ndarray, np.ndarray]:
        """Repair in the form that mne-lsl's ``add_callback`` takes.

        Parameters
        ----------
        data : ndarray, shape (times, channels)
            The new samples.
        timestamps : ndarray, shape (times,)
            Their times, which are passed on.
        info : mne.Info
            The channels. Those that are now in ``info["bads"]`` are filled too.

        Returns
        -------
        data, timestamps : ndarray
            The repaired samples, and the times. Integers come back as integers, with each fill
            rounded and held within the range of their type.
        """
        if info["ch_names"] != self._info["ch_names"]:
            raise ValueError(
                "The stream's channels have changed since this Stream was made. Pick, rename and "
                "add channels first, and then make it from the stream's info."
            )
        bad = self._bad | np.isin(info["ch_names"], info["bads"]) if info["bads"] else self._bad
        repaired = self._repair(np.transpose(data), None, bad).T
        if (dtype := np.asarray(data).dtype).kind in "iu":  # mne-lsl would cast, and so wrap
            repaired = np.where(self.report.filled.T, in_type(repaired, dtype), data)
        return repaired, timestamps

    def __repr__(self) -> str:
        seconds = self.n_times / self._info["sfreq"]
        return f"<Stream | {self._info['nchan']} channels, {seconds:.1f} s so far>"

    def _repair(self, chunk: Any, missing: Any, bad: np.ndarray) -> np.ndarray:
        data, samples = self._checked(chunk, missing, bad)
        report, start, hop = blank_report(data.shape), 0, self._parts[0].fill.hop
        with self._threads():
            while start < len(samples):
                piece = slice(start, min(start + hop - self.n_times % hop, len(samples)))
                for part in self._parts:
                    self._fill(part, samples[piece], bad, data[:, piece], report, piece)
                start, self.n_times = piece.stop, self.n_times + piece.stop - piece.start
                if self._agreement and not self._agreement.reached:
                    self._agreement.add(samples[piece], report, piece, self.n_times)
        self.report = report
        self._warn()
        return data

    def _checked(self, chunk: Any, missing: Any, bad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a copy of the chunk, and its (times, channels) samples with NaN where lost."""
        data, n_channels = real_array(chunk, "chunk"), len(self._bad)
        if data.ndim != 2 or len(data) != n_channels:
            remedy = "Give a row for each channel of the info that the Stream was made with."
            if data.shape[-1:] == (n_channels,) and data.ndim < 3:
                remedy = "Pass chunk.T." if data.ndim == 2 else "Pass chunk[:, None]."
            raise ValueError(
                f"chunk must have the shape ({n_channels}, times); got {data.shape}. {remedy}"
            )
        samples = data.T.astype(float, order="C")
        if np.count_nonzero(np.abs(samples) > _LARGEST):
            samples = np.where(np.isinf(samples), np.nan, samples.clip(-_LARGEST, _LARGEST))
        if np.count_nonzero(bad):
            samples[:, bad] = np.nan
        if missing is not None:
            mask = np.asarray(missing)
            if mask.dtype != bool or mask.shape not in (data.shape, data.shape[:1]):
                raise ValueError(
                    f"missing must be a boolean array of shape {data.shape} or ({n_channels},); "
                    f"got {mask.dtype} of shape {mask.shape}."
                )
            samples.T[mask] = np.nan
        return data, samples

    def _fill(
        self,
        part: Part,
        samples: np.ndarray,
        bad: np.ndarray,
        data: np.ndarray,
        report: FillReport,
        piece: slice,
    ) -> None:
        """Repair one type in a piece of the chunk, whose ``data`` are changed in place."""
        if not (written := part.run(samples, bad)):
            return
        values, filled, error, unrepaired = written
        unreliable = beyond(error, self._settings.max_error)
        if unrepaired is not None:
            unreliable |= unrepaired
        rows = part.index
        data[rows] = np.where(filled.T, values.T, data[rows])
        report.filled[rows, piece], report.error[rows, piece] = filled.T, error.T
        report.unreliable[rows, piece] = unreliable.T

    def _warn(self) -> None:
        """Say each thing once."""
        conflict = self._agreement.conflict if self._agreement else ""
        notes = {"conflict": conflict}
        if (
            self.n_times - self.report.filled.shape[1] < _EARLY * self._info["sfreq"]
            and self.n_times >= self._info["sfreq"] / 2
        ):
            notes["reference"] = self._reference_note()
        if np.count_nonzero(self.report.unreliable) and not conflict:
            learning = not all(part.fill.filter.cap.model for part in self._parts)
            if (name := "learning" if learning else "unreliable") not in self._warned:
                notes[name] = _LEARNING if learning else self._unreliable_note()
        for name, note in notes.items():
            if note and name not in self._warned:
                self._warned.add(name)
                warnings.warn(note, RuntimeWarning, stacklevel=4)

    def _reference_note(self) -> str:
        names = [self._info.ch_names[row] for part in self._parts for row in part.new_references()]
        if not names:
            return ""
        return (
            f"Zero throughout: {listing(names)}. It may be the reference, so it stays zero, and a "
            "calibration must then be in that reference too. To rebuild a dead channel, add it to "
            'info["bads"].'
        )

    def _unreliable_note(self) -> str:
        names, report = np.array(self._info.ch_names), self.report
        note = (
            f"Some fills of {listing(names[report.unreliable.any(1)])} are beyond max_gap or "
            "max_error, or a fault there could not be replaced. This is said once: check "
            "stream.report.unreliable after each chunk."
        )
        if self._agreement and (unknown := np.isinf(report.error).any(1)).any():
            note += (
                f" The model lacks {listing(names[unknown])}: fit it on a run in which they work, "
                "or give info their positions with set_montage."
            )
        return note
