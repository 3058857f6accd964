"""The axes of a recording, and its flat form: channels by time, with epochs end to end."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeAlias

import mne
import numpy as np
from numpy.typing import ArrayLike

from ..signals.runs import Runs

Recording: TypeAlias = mne.io.BaseRaw | mne.BaseEpochs | mne.Evoked


@dataclass(frozen=True)
class Layout:
    """What a log must know of a recording, without its data.

    Attributes
    ----------
    kind : {"Raw", "Epochs", "Evoked"}
        The kind of object.
    ch_names, ch_types : tuple of str
        All channels, in order.
    sfreq : float
        Samples a second.
    shape : tuple of int
        The shape of the data of all channels.
    tmin : float
        The first sample's time: ``raw.first_time``, or ``tmin``.
    meas_date : str
        The date of the measurement in ISO form, or "".
    conditions : tuple of str
        Each epoch's event name.
    """

    kind: str
    ch_names: tuple[str, ...]
    ch_types: tuple[str, ...]
    sfreq: float
    shape: tuple[int, ...]
    tmin: float
    meas_date: str = ""
    conditions: tuple[str, ...] = ()

    @classmethod
    def of(cls, inst: Recording) -> Layout:
        """Describe a Raw, loaded Epochs, or an Evoked."""
        info, date = inst.info, inst.info["meas_date"]
        channels = tuple(map(str, inst.ch_names)), tuple(info.get_channel_types())
        sfreq, stamp = float(info["sfreq"]), date.isoformat() if date else ""
        if isinstance(inst, mne.io.BaseRaw):
            size = info["nchan"], int(inst.n_times)
            return cls("Raw", *channels, sfreq, size, float(inst.first_time), stamp)
        size, tmin = (info["nchan"], len(inst.times)), float(inst.times[0])
        if isinstance(inst, mne.Evoked):
            return cls("Evoked", *channels, sfreq, size, tmin, stamp)
        names = {code: str(name) for name, code in inst.event_id.items()}
        conditions = tuple(names.get(code, str(code)) for code in inst.events[:, 2])
        return cls("Epochs", *channels, sfreq, (len(conditions), *size), tmin, stamp, conditions)

    @property
    def n_channels(self) -> int:
        """The number of channels."""
        return len(self.ch_names)

    @property
    def epoch(self) -> int | None:
        """The samples in an epoch; None for Raw and Evoked."""
        return self.shape[-1] if self.kind == "Epochs" else None

    @property
    def n_times(self) -> int:
        """The samples on each channel, over all epochs."""
        return self.shape[-1] * (self.shape[0] if self.epoch else 1)

    def flatten(self, data: np.ndarray) -> np.ndarray:
        """Lay the epochs of an array shaped like the data end to end."""
        return data.swapaxes(0, 1).reshape(data.shape[1], -1) if self.epoch else data

    def unflatten(self, flat: np.ndarray) -> np.ndarray:
        """Undo `flatten`."""
        return flat.reshape(len(flat), -1, self.epoch).swapaxes(0, 1) if self.epoch else flat

    def mask(self, runs: Runs) -> np.ndarray:
        """Return runs as a boolean array shaped like the data."""
        return np.ascontiguousarray(self.unflatten(runs.to_mask(self.n_channels, 0, self.n_times)))

    def whole(self, rows: np.ndarray | list[int]) -> Runs:
        """Return every sample of some channels."""
        return Runs.of(rows, 0, self.n_times)

    def epochs(self, rows: ArrayLike, numbers: np.ndarray) -> Runs:
        """Return every sample of some epochs, each on its channel in ``rows``."""
        return Runs.of(rows, numbers * self.shape[-1], (numbers + 1) * self.shape[-1])

    def by_epoch(self, runs: Runs, row: int = 0) -> np.ndarray:
        """Return one channel's runs as an (epochs, times) mask."""
        return runs.take([row]).to_mask(1, 0, self.n_times).reshape(-1, self.shape[-1])

    def names(self, rows: np.ndarray | list[int]) -> tuple[str, ...]:
        """Return the names of some channels."""
        return tuple(self.ch_names[row] for row in rows)

    def pieces(self, runs: Runs) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Cut runs where epochs end; return channel, epoch, and start and stop in the epoch."""
        width = self.shape[-1]
        channel, start, stop = runs.cut(np.arange(width, self.n_times, width))
        epoch = start // width
        return channel, epoch, start - epoch * width, stop - epoch * width

    def table(self, pieces: tuple[np.ndarray, ...], **more: np.ndarray) -> np.ndarray:
        """Return a structured array of `pieces` with their times, and ``more`` columns."""
        channel, epoch, start, stop = pieces
        columns = {
            "channel": np.array(self.ch_names)[channel],
            "epoch": epoch,
            "start": start,
            "stop": stop,
            "onset": start / self.sfreq + (0 if self.kind == "Raw" else self.tmin),
            "duration": (stop - start) / self.sfreq,
            **more,
        }
        table = np.empty(len(start), [(name, column.dtype) for name, column in columns.items()])
        for name, column in columns.items():
            table[name] = column
        return table

    def annotations(self, described: dict[str, Runs]) -> mne.Annotations:
        """Return runs of a Raw by their descriptions, for ``raw.set_annotations``."""
        entries = [
            (*span, description, names)
            for description, runs in described.items()
            for span, names in self.by_span(runs).items()
        ]
        start, stop = np.reshape([entry[:2] for entry in entries], (-1, 2)).T
        date = datetime.fromisoformat(self.meas_date) if self.meas_date else None
        return mne.Annotations(
            start / self.sfreq + (self.tmin if date else 0),
            (stop - start) / self.sfreq,
            [entry[2] for entry in entries],
            orig_time=date,
            ch_names=[entry[3] for entry in entries],
        )

    def by_span(self, runs: Runs) -> dict[tuple[int, int], list[str]]:
        """Return the names of the channels that share each (start, stop)."""
        spans: dict[tuple[int, int], list[str]] = {}
        for row, start, stop in np.column_stack([runs.channel, runs.start, runs.stop]).tolist():
            spans.setdefault((start, stop), []).append(self.ch_names[row])
        return spans


def start_time(raw: mne.io.BaseRaw) -> datetime | None:
    """Return the date and time of the first sample."""
    date = raw.info["meas_date"]
    return date and date + timedelta(seconds=raw.first_time)
