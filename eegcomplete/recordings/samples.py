"""Reading and writing a recording's samples in blocks, on the flat time axis."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy

import mne
import numpy as np

from ..signals.runs import Runs, expand
from ..signals.threads import each
from .layout import Layout, Recording

_BLOCK = 1 << 20  # values


def check_recording(inst: object) -> None:
    """Refuse what is not a Raw, Epochs or Evoked."""
    if not isinstance(inst, Recording):
        raise TypeError(
            f"Expected an MNE Raw, Epochs or Evoked, got {type(inst).__name__}. Read a file with "
            "mne.io.read_raw, wrap an array in mne.io.RawArray, or use eegcomplete.tensor.complete."
        )


def loaded(inst: Recording, copy: bool = False) -> Recording:
    """Return a recording with its data at hand: a copy if asked, or if it had to be loaded."""
    check_recording(inst)
    if not inst.preload:
        # Reading lazy Epochs would drop trials from the caller's own object.
        return inst.copy().load_data()
    return _copied(inst) if copy else inst


def _copied(inst: Recording) -> Recording:
    """Return ``inst.copy()``, with its large arrays copied on several threads."""
    arrays = [x for x in vars(inst).values() if type(x) is np.ndarray and x.size > _BLOCK]
    copies = {id(array): np.empty_like(array) for array in arrays}
    for array in arrays:
        parts = (np.array_split(x, 8) for x in (copies[id(array)], array))
        each(lambda pair: np.copyto(*pair), zip(*parts, strict=True))
    return deepcopy(inst, copies)


def _index(rows: np.ndarray) -> np.ndarray | slice:
    """Return successive rows as a slice, which spares a copy."""
    successive = len(rows) and (rows[1:] - rows[:-1] == 1).all()
    return slice(rows[0], rows[-1] + 1) if successive else rows


class Samples:
    """The data of a loaded recording as channels by time, with epochs end to end."""

    def __init__(self, inst: Recording) -> None:
        self.inst = inst
        self.layout = Layout.of(inst)
        if self.layout.n_times == 0:
            raise ValueError(
                "There are no epochs left: see epochs.drop_log. Repair the Raw before epoching."
            )
        # Epochs and Evoked give a view of their data, as (epochs, channels, times); Raw does not.
        self._array: np.ndarray | None = None
        if isinstance(inst, mne.BaseEpochs):
            self._array = inst.get_data(copy=False)
        elif isinstance(inst, mne.Evoked):
            self._array = inst.data[None]
        dtype = (inst.get_data(stop=1) if self._array is None else self._array).dtype
        if dtype.kind != "f":
            raise TypeError(
                f"The data are of type {dtype}, and must be real floating-point numbers. Repair "
                "before apply_hilbert or any other step that makes them complex."
            )

    def read(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Return a new float64 array of shape (len(rows), stop - start)."""
        if self._array is None:
            return np.asarray(self.inst[rows, int(start) : int(stop)][0], np.float64)
        values, index = np.empty((len(rows), stop - start)), _index(rows)
        for epochs, times, columns in self._parts(start, stop):
            part = self._array[epochs, index, times].swapaxes(0, 1)
            values[:, columns].reshape(part.shape)[:] = part
        return values

    def write(self, rows: np.ndarray, start: int, values: np.ndarray) -> None:
        """Store (len(rows), n) values from sample ``start`` on."""
        if values.size == 0:
            return
        stop = start + values.shape[1]
        if self._array is None:
            self.inst[rows, start:stop] = values
            return
        for epochs, times, columns in self._parts(start, stop):
            part = values[:, columns].reshape(len(rows), epochs.stop - epochs.start, -1)
            self._array[epochs, _index(rows), times] = part.swapaxes(0, 1)

    def blocks(self, runs: Runs) -> Iterator[tuple[np.ndarray, int, np.ndarray, np.ndarray]]:
        """Yield rows, start, values and mask for each block of time that holds some of the runs."""
        layout = self.layout
        width = _BLOCK // layout.n_channels
        touched = Runs.of(0, runs.start // width, -(-runs.stop // width))
        for start in expand(touched.start, touched.length) * width:
            stop = min(start + width, layout.n_times)
            mask = runs.to_mask(layout.n_channels, start, stop)
            rows = np.flatnonzero(mask.any(axis=1))
            yield rows, start, self.read(rows, start, stop), mask[rows]

    def _parts(self, start: int, stop: int) -> Iterator[tuple[slice, slice, slice]]:
        """Split a window into the end of an epoch, whole epochs, and the start of another."""
        width, at = self.layout.shape[-1], start
        while at < stop:
            epoch, time = divmod(at, width)
            number = 1 if time else max(1, (stop - at) // width)
            length = min(width - time, stop - at)
            columns = slice(at - start, at - start + number * length)
            yield slice(epoch, epoch + number), slice(time, time + length), columns
            at += number * length
