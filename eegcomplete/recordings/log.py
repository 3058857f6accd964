"""The record of a repair: what changed, what did not, and how far to trust it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import mne
import numpy as np

from ..signals.runs import Runs, expand
from . import log_format, methods, wording
from .layout import Layout
from .trials import checked_events


@dataclass(frozen=True, eq=False)
class Fit:
    """The model that filled one electrode type.

    Attributes
    ----------
    rows : ndarray
        The channels that took part.
    rank : tuple of int
        The n-rank of the channel x time x segment tensor, or its TT-ranks.
    data_rank : int
        The number of independent good channels in the returned data.
    component_power : ndarray
        Each spatial component's share of the variance, largest first.
    history : ndarray
        The solver's relative residual at each iteration, in the block that took the longest. For
        a low-rank fill, it is the relative misfit.
    converged : bool
        Whether every block reached its tolerance.
    """

    rows: np.ndarray
    rank: tuple[int, ...]
    data_rank: int
    component_power: np.ndarray
    history: np.ndarray
    converged: bool


@dataclass(frozen=True, eq=False, repr=False)
class RepairLog:
    """What :func:`repair` did. Print it for a summary.

    Masks are kept as runs of samples over all channels, with epochs end to end, and the arrays
    are built on access. For Epochs they follow the loaded input, dropped epochs included.

    Attributes
    ----------
    settings : dict
        The options of the call.
    causes : dict of str to Runs
        The missing and faulty samples by cause; each has one cause.
    left : dict of str to Runs
        The samples that stay bad, by reason.
    rebuilt : tuple of str
        The channels that were computed from others throughout.
    bads : tuple of str
        The channels of the repaired types that are in ``info["bads"]`` afterwards.
    selection : ndarray or None
        For Epochs, the indices of the input's epochs that were kept: ``repaired[selection]``
        is shaped like the returned data.
    unobserved : ndarray
        For Epochs, the times in seconds that were filled although no epoch, or none of some
        condition, observed them.
    notes : tuple of str
        What the warning said.
    estimators : dict of str to Runs
        The repaired samples by what made them.
    suspects : tuple of str
        The channels that look faulty where they were not marked, and so were not repaired there.
    examined : float or None
        The share of the time that was examined for electrode faults: all with ``detect="all"``,
        else a sample, and zero where there was too little to judge by. Older logs have None.
    """

    _layout: Layout
    settings: dict[str, Any]
    causes: dict[str, Runs]
    _filled: Runs  # the samples that were repaired
    _errors: np.ndarray  # the expected relative error of each of those runs
    left: dict[str, Runs] = field(default_factory=dict)
    _fits: dict[str, Fit] = field(default_factory=dict)
    rebuilt: tuple[str, ...] = ()
    bads: tuple[str, ...] = ()
    selection: np.ndarray | None = None
    unobserved: np.ndarray = field(default_factory=lambda: np.empty(0))
    notes: tuple[str, ...] = ()
    _deviations: np.ndarray | None = None  # the values of `std`, run after run
    _rms: np.ndarray | None = None  # each channel's, from 1 to 40 Hz
    estimators: dict[str, Runs] = field(default_factory=dict)
    suspects: tuple[str, ...] = ()
    examined: float | None = None

    @property
    def ch_names(self) -> list[str]:
        """The names of all channels."""
        return list(self._layout.ch_names)

    @property
    def rows(self) -> np.ndarray:
        """The indices of the channels that took part."""
        return np.sort(np.concatenate([fit.rows for fit in self._fits.values()]))

    @property
    def _unfilled(self) -> Runs:
        """The samples that stay bad, for any reason in `left`."""
        return Runs.union(*self.left.values())

    @property
    def repaired(self) -> np.ndarray:
        """The repaired samples, as a boolean array shaped like the input's data."""
        return self._layout.mask(self._filled)

    @property
    def unrepaired(self) -> np.ndarray:
        """The samples that stay bad, as a boolean array shaped like the input's data."""
        return self._layout.mask(self._unfilled)

    @property
    def expected_error(self) -> dict[str, float]:
        """Each repaired channel's expected error over its RMS, from 1 to 40 Hz; 1 is useless."""
        runs, n_channels = self._filled, self._layout.n_channels
        squares = np.bincount(runs.channel, runs.length * self._errors**2, n_channels)
        return {
            name: float(np.sqrt(square / count))
            for name, square, count in zip(
                self.ch_names, squares, runs.count(n_channels), strict=True
            )
            if count
        }

    @property
    def expected_error_uv(self) -> dict[str, float]:
        """The same errors in microvolts. Blinks or a common mode flatter only the relative ones.

        They are NaN for MEG, and in a log that holds no RMS.
        """
        scale = dict(zip(self.ch_names, self._microvolts.tolist(), strict=True))
        return {name: error * scale[name] for name, error in self.expected_error.items()}

    @property
    def _microvolts(self) -> np.ndarray:
        magnetic = np.isin(self._layout.ch_types, ("mag", "grad"))
        return np.where(magnetic, np.nan, np.nan if self._rms is None else 1e6 * self._rms)

    @property
    def rank(self) -> dict[str, tuple[int, ...]]:
        """The n-rank (channel, time, segment) or the TT-ranks by channel type, for ``rank=``.

        It is the rank of a low-rank fill, where `estimators` shows one. Otherwise it counts the
        components that stand above the noise, at least one; the fill is not held to it.
        """
        return {kind: fit.rank for kind, fit in self._fits.items()}

    @property
    def data_rank(self) -> dict[str, int]:
        """The returned data's rank by channel type; one less after a later average reference."""
        return {kind: fit.data_rank for kind, fit in self._fits.items()}

    @property
    def std(self) -> np.ndarray:
        """Each repaired sample's standard deviation, shaped like the input's data.

        It is 0 for measured samples and NaN for unrepaired ones. A 90% interval reaches 1.645
        times as far to each side. Needs ``repair(..., uncertainty=True)``.
        """
        return self._layout.unflatten(self.std_between(0, self._layout.n_times))

    def std_between(self, start: int, stop: int) -> np.ndarray:
        """Return `std` from sample ``start`` to ``stop`` of all channels, epochs end to end."""
        if self._deviations is None:
            raise ValueError("This log holds no uncertainty. Use repair(..., uncertainty=True).")
        runs, window = self._filled, (self._layout.n_channels, start, stop)
        first, last = runs.start.clip(start, stop), runs.stop.clip(start, stop)
        offset = np.cumsum(runs.length) - runs.length + first - runs.start
        std = np.where(self._unfilled.to_mask(*window), np.nan, 0.0)
        std[runs.to_mask(*window)] = self._deviations[expand(offset, last - first)]
        return std

    def share_by_channel(self) -> dict[str, float]:
        """Return the share of each picked channel's samples that was repaired."""
        shares = self._filled.count(self._layout.n_channels) / self._layout.n_times
        return {self._layout.ch_names[row]: float(shares[row]) for row in self.rows}

    def share_by_condition(
        self,
        trials: mne.BaseEpochs | np.ndarray | None = None,
        event_id: Mapping[str, int] | None = None,
        tmin: float = -0.2,
        tmax: float = 0.5,
        *,
        sfreq: float | None = None,
    ) -> dict[str, float]:
        """Return the repaired share of the trials' samples, by event name.

        Event names never inform a fill. Unequal shares can still bias a contrast.

        Parameters
        ----------
        trials : Epochs, or ndarray of shape (n_events, 3)
            For the log of a Raw, the epochs that were cut from it, or its events. The log of
            Epochs knows its own, and counts those that were kept.
        event_id, tmin, tmax : optional
            With events, as in ``mne.Epochs``.
        sfreq : float, optional
            As in `share_by_epoch`.

        Returns
        -------
        shares : dict of str to float
        """
        if trials is None:
            names, shares = self._own_epochs()
        else:
            if isinstance(trials, mne.BaseEpochs):
                shares = self.share_by_epoch(trials, sfreq)
                events, event_id = trials.events, trials.event_id
            else:
                events = checked_events(trials, "share_by_condition needs Epochs or")
                if event_id is not None:
                    events = events[np.isin(events[:, 2], list(event_id.values()))]
                if not tmin <= tmax:
                    raise ValueError(f"tmin must not be after tmax; got {tmin} and {tmax}.")
                rate = self._layout.sfreq
                first, last = round(tmin * rate), round(tmax * rate)
                onsets = events[:, 0] / (sfreq or rate) + first / rate
                shares = self._share_from(onsets, last + 1 - first)
            named = {code: name for name, code in (event_id or {}).items()}
            names = np.array([named.get(code, str(code)) for code in events[:, 2]], str)
        return {str(name): float(shares[names == name].mean()) for name in np.unique(names)}

    def _own_epochs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the kept epochs' conditions and repaired shares."""
        if self.selection is None:
            raise ValueError(
                f"The log of a {self._layout.kind} knows no trials. For a Raw, pass its Epochs or "
                "its events: log.share_by_condition(epochs)."
            )
        _, epoch, start, stop = self._layout.pieces(self._filled)
        n_epochs, _, n_times = self._layout.shape
        shares = np.bincount(epoch, stop - start, n_epochs) / (len(self.rows) * n_times)
        return np.array(self._layout.conditions)[self.selection], shares[self.selection]

    def share_by_epoch(self, epochs: mne.BaseEpochs, sfreq: float | None = None) -> np.ndarray:
        """Return the repaired share of each trial that was cut from the repaired Raw.

        Parameters
        ----------
        epochs : Epochs
            The result has one value for each row of their ``events``, and so of their
            ``metadata``: call ``drop_bad`` or ``load_data`` first.
        sfreq : float, optional
            The rate in which ``events`` count samples: that of the Raw when it was cut. It is
            needed only if the epochs' rate differs from the log's.

        Returns
        -------
        shares : ndarray, shape (epochs,)
        """
        layout = self._layout
        if layout.kind == "Raw" and sfreq is None and epochs.info["sfreq"] != layout.sfreq:
            raise ValueError(
                f"The epochs are at {epochs.info['sfreq']:g} Hz and the log at {layout.sfreq:g} "
                "Hz, so their events could count in either. Pass sfreq=, the rate of the Raw "
                "when the epochs were cut."
            )
        length = max(round(len(epochs.times) * layout.sfreq / epochs.info["sfreq"]), 1)
        return self._share_from(epochs.events[:, 0] / (sfreq or layout.sfreq) + epochs.tmin, length)

    def _share_from(self, onsets: np.ndarray, length: int) -> np.ndarray:
        """Return the repaired share of so many samples, from times that include ``first_time``."""
        layout = self._layout
        if layout.kind != "Raw":
            raise ValueError(
                f"Trials are cut from a Raw, but this log is of {layout.kind}. Use "
                "log.repaired[log.selection].mean((1, 2)), or share_by_condition()."
            )
        start = np.round((onsets - layout.tmin) * layout.sfreq).astype(int)
        if np.any((start + length <= 0) | (start >= layout.n_times)):
            raise ValueError(
                "Some epochs lie outside the recording of this log. Use the log of the Raw that "
                "they were cut from."
            )
        counts = self._filled.count_in(layout.n_channels, start.clip(0), start + length)
        return counts.sum(0) / (len(self.rows) * length)

    def spans(self) -> np.ndarray:
        """Return a table of the missing spans, by time and then channel.

        Returns
        -------
        table : structured ndarray
            Ready for ``pandas.DataFrame(table)``. The fields are ``channel``; ``epoch`` (0 unless
            Epochs); ``start`` and ``stop`` in samples; ``onset`` and ``duration`` in seconds, as
            in ``inst.times``; ``cause``; ``status``, which is "repaired" or the reason why not;
            and ``expected_error`` and ``expected_error_uv`` (NaN if unrepaired).
        """
        layout = self._layout
        kinds = [
            (cause, status, layout.pieces(lost & runs))
            for cause, lost in self.causes.items()
            for status, runs in {"repaired": self._filled, **self.left}.items()
        ] or [("", "", layout.pieces(Runs()))]
        causes, statuses, pieces = zip(*kinds, strict=True)
        sizes = [len(piece[0]) for piece in pieces]
        channel, epoch, start, stop = np.concatenate(pieces, axis=1)
        run = self._filled.locate(channel, epoch * layout.shape[-1] + start)
        error = np.append(self._errors, np.nan)[run]
        table = layout.table(
            (channel, epoch, start, stop),
            cause=np.repeat(causes, sizes),
            status=np.repeat(statuses, sizes),
            expected_error=error,
            expected_error_uv=error * self._microvolts[channel],
        )
        return table[np.lexsort((channel, start, epoch))]

    def to_annotations(self, description: str = "repaired") -> mne.Annotations:
        """Return the repaired spans of a Raw, with their channels, for ``raw.set_annotations``.

        :func:`repair` adds none itself, since they could renumber ``events_from_annotations``.
        """
        layout = self._layout
        if layout.kind != "Raw":
            raise ValueError(f"Annotations describe a Raw. For {layout.kind}, use log.spans().")
        return layout.annotations({description: self._filled})

    def summary(self) -> str:
        """Return a few lines on what was repaired and what stays bad."""
        return wording.summary(self)

    def methods(self) -> str:
        """Return a paragraph for a paper's methods, with this repair's settings and figures."""
        return methods.paragraph([methods.Account.of(self)])

    def save(self, fname: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the log as HDF5, for :func:`read_log`. The file appears whole or not at all."""
        log_format.write(self, fname, overwrite)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<RepairLog | {wording.headline(self)}>"

    def _repr_html_(self) -> str:
        return wording.html(self)


def read_log(fname: str | os.PathLike) -> RepairLog:
    """Read what :meth:`RepairLog.save` wrote.

    Parameters
    ----------
    fname : path-like
        The HDF5 file.

    Returns
    -------
    log : RepairLog
        The log.
    """
    fields, fits = log_format.read(fname)
    return RepairLog(**fields, _fits={kind: Fit(**fit) for kind, fit in fits.items()})
