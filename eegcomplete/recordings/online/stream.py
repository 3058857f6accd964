"""Repairing a stream chunk by chunk, from its past and present alone."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import mne
import numpy as np

from ...signals import causes
from ...signals.dead.priors import Priors
from ...signals.online.streaming import StreamFill
from ...signals.pipeline import FittedCap
from ...signals.runs import Runs
from .. import channels, options
from ..finding import DETECT, FOCAL, Search, Survey
from ..model import Model, priors_of
from ..options import DEFAULT
from ..samples import Samples
from ..wording import listing
from .inputs import check_info, check_rate, real_array
from .report import FillReport, beyond, blank_report

_WINDOW = 2.0  # seconds of the stream whose reference and scale are compared with the model's


class Stream:
    """Repair EEG as it arrives, with no delay.

    A Kalman filter fills each lost sample from the past and from the other channels at that
    instant. The result does not depend on how the stream is cut into chunks.

    Parameters
    ----------
    model : Model
        What :func:`fit` learned from a calibration run with the same electrodes in place, at the
        stream's rate and in its reference and unit.
    info : mne.Info
        The stream's channels, in the order of a chunk's rows. They are matched to the model's by
        name. Those in ``info["bads"]`` are always filled. Channels of types that the model lacks,
        such as triggers, pass through.
    detect : "all", or list of {"nan", "flat", "rail", "glitch"}
        What counts as lost, beside NaN and inf. With "flat" or "rail", a channel does once it has
        held one value for 0.2 s. "all" or "glitch" also replaces measured samples that are
        faulty. Those never inform a fill, whether or not they are replaced.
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
    >>> stream = eegcomplete.Stream(eegcomplete.fit(calibration), info)  # doctest: +SKIP
    >>> clean = stream.repair(chunk)  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Model,
        info: mne.Info,
        *,
        detect: Any = DETECT,
        max_gap: float = DEFAULT.max_gap,
        max_error: float | None = DEFAULT.max_error,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(
                f"A Stream needs a model from eegcomplete.fit; got {type(model).__name__}."
            )
        check_info(info)
        if not (model.parts and model.sfreq):
            raise ValueError(
                "A study's model says how channels relate, but not how they move in time. Give a "
                "Stream the model that eegcomplete.fit makes of a calibration run."
            )
        check_rate(model.sfreq, info, "model")
        self._settings = options.checked(max_gap=max_gap, max_error=max_error)
        self._model, self._info, n_channels = model, info.copy(), info["nchan"]
        self._bad = np.isin(info.ch_names, info["bads"])
        self._recent = np.full((n_channels, max(round(_WINDOW * info["sfreq"]), 16)), np.nan)
        self._recent_lost = np.ones(self._recent.shape, bool)
        self._parts = self._matched({*Search(detect=detect).detect})
        self._agreed, self._conflict, self._n_compared = False, "", 0
        self._warned: set[str] = set()
        self.report = blank_report((n_channels, 0))
        self.n_times = 0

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
        data, lost = self._checked(chunk, missing)
        report = blank_report(data.shape)
        start, length = 0, self._recent.shape[1]
        while start < data.shape[1]:
            at = self.n_times % length
            piece = slice(start, min(start + length - at, data.shape[1]))
            self._fill(data, lost, report, piece)
            start, self.n_times = piece.stop, self.n_times + piece.stop - piece.start
            if self.n_times % length == 0 and not self._agreed:
                self._compare()
        self.report = report
        self._warn()
        return data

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
            The repaired samples, and the times.
        """
        if info["ch_names"] != self._info["ch_names"]:
            raise ValueError(
                "The stream's channels have changed since this Stream was made. Pick, rename and "
                "add channels first, and then make it from the stream's info."
            )
        missing = np.isin(info["ch_names"], info["bads"]) if info["bads"] else None
        return self.repair(np.transpose(data), missing=missing).T, timestamps

    def __repr__(self) -> str:
        seconds = self.n_times / self._info["sfreq"]
        return f"<Stream | {self._info['nchan']} channels, {seconds:.1f} s so far>"

    def _matched(self, detect: set[str]) -> list[tuple[str, np.ndarray, StreamFill]]:
        """Return the rows and the filter of each type that the model shares with the stream."""
        info, types = self._info, np.array(self._info.get_channel_types())
        samples, parts = Samples(mne.io.RawArray(self._recent, info, verbose="error")), []
        found = _survey({}, self._recent_lost)
        for kind, learned in self._model.parts.items():
            members = np.isin(types, channels.MEG if kind == "meg" else kind)
            own = {info.ch_names[row]: row for row in np.flatnonzero(members)}
            known = [own.pop(name, -1) for name in learned.names]
            if max(known) < 0:
                continue
            rows = np.array([*known, *own.values()])
            track = found.track_of(samples, rows.clip(0)).without_places(rows < 0)
            modelled, dead = np.split(np.arange(len(rows)), [len(known)])
            part = StreamFill(
                FittedCap.of(learned.signal, modelled, track, dead, Priors(), self._settings),
                absent=rows < 0,
                usable=(rows >= 0) & ~self._bad[rows],
                zero=np.isin(info.ch_names, learned.signature.zero)[rows] & ~self._bad[rows],
                max_gap=self._settings.max_gap,
                holds=bool({"all", causes.FLAT, causes.RAIL} & detect),
                faults=bool({"all", causes.GLITCH} & detect) and kind not in FOCAL,
            )
            parts.append((kind, rows[rows >= 0], part))
        if not parts:
            raise ValueError(
                f"None of the stream's channels ({listing(info.ch_names, 4)}) has the name and "
                f"type of one of the model's ({listing(self._model.ch_names, 4)}). Use "
                "rename_channels and set_channel_types on the stream."
            )
        return parts

    def _checked(self, chunk: Any, missing: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return a copy of the chunk, and the mask of what the caller says is lost."""
        data, n_channels = real_array(chunk, "chunk"), len(self._bad)
        if data.ndim != 2 or len(data) != n_channels:
            remedy = "Give a row for each channel of the info that the Stream was made with."
            if data.shape[-1:] == (n_channels,) and data.ndim < 3:
                remedy = "Pass chunk.T." if data.ndim == 2 else "Pass chunk[:, None]."
            raise ValueError(
                f"chunk must have the shape ({n_channels}, times); got {data.shape}. {remedy}"
            )
        lost = ~np.isfinite(data) | self._bad[:, None]
        if missing is not None:
            mask = np.asarray(missing)
            if mask.dtype != bool or mask.shape not in (data.shape, data.shape[:1]):
                raise ValueError(
                    f"missing must be a boolean array of shape {data.shape} or ({n_channels},); "
                    f"got {mask.dtype} of shape {mask.shape}."
                )
            lost |= mask if mask.ndim == 2 else mask[:, None]
        return data, lost

    def _fill(self, data: np.ndarray, lost: np.ndarray, report: FillReport, piece: slice) -> None:
        for _, rows, part in self._parts:
            measured = data[rows, piece]
            values, filled, error, gap = part.run(measured.T, lost[rows, piece].T)
            if not self._agreed:
                at = self.n_times % self._recent.shape[1]
                self._recent[rows, at : at + len(values)] = measured
                self._recent_lost[rows, at : at + len(values)] = filled.T
            if filled.any():
                doubtful = gap[:, None] | beyond(error, self._settings.max_error)
                data[rows, piece] = np.where(filled.T, values.T, measured)
                report.filled[rows, piece], report.error[rows, piece] = filled.T, error.T
                report.unreliable[rows, piece] = (filled & (doubtful | bool(self._conflict))).T

    def _compare(self) -> None:
        """Compare the last seconds with the model, until they once agree with it."""
        shown = (~self._recent_lost).mean(1) > 0.5
        zero = shown & ~((self._recent != 0) & ~self._recent_lost).any(1)
        groups = {kind: np.sort(rows[~zero[rows]]) for kind, rows, _ in self._parts}
        if not (groups := {kind: rows for kind, rows in groups.items() if shown[rows].sum() > 1}):
            return
        found = replace(_survey(groups, self._recent_lost), zero=np.flatnonzero(zero).tolist())
        recent = Samples(mne.io.RawArray(self._recent, self._info, verbose="error"))
        try:
            priors_of(self._model, recent, found, {})
        except ValueError as error:
            self._conflict = f"{error} Meanwhile, every fill is flagged as unreliable."
            self._n_compared = shown.sum()
            return
        # A sum of channels that showed another reference cannot be seen while one is lost.
        if shown.sum() >= self._n_compared:
            self._agreed, self._conflict = True, ""

    def _warn(self) -> None:
        """Say each thing once."""
        notes = {"conflict": self._conflict}
        if "unreliable" not in self._warned and not self._conflict:
            rows = np.flatnonzero(self.report.unreliable.any(1))
            notes["unreliable"] = _unreliable(self._info, self.report, rows) if len(rows) else ""
        for name, note in notes.items():
            if note and name not in self._warned:
                self._warned.add(name)
                warnings.warn(note, RuntimeWarning, stacklevel=3)


def _survey(groups: dict[str, np.ndarray], lost: np.ndarray) -> Survey:
    none = np.empty(0, np.int64)
    return Survey(groups, [], none, none, missing=Runs.from_mask(lost))


def _unreliable(info: mne.Info, report: FillReport, rows: np.ndarray) -> str:
    note = (
        f"Some fills of {listing([info.ch_names[row] for row in rows])} are beyond max_gap or "
        "max_error. This is said once: check stream.report.unreliable after each chunk."
    )
    if len(unknown := np.flatnonzero(np.isinf(report.error).any(1))):
        note += (
            f" The model lacks {listing([info.ch_names[row] for row in unknown])}: fit it on a "
            "run in which they work, or give info their positions with set_montage."
        )
    return note
