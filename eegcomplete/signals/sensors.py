"""What is known of a track's channels from outside its samples, beyond scalp positions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Sensors:
    """Arrays with a row for each channel, which have no unit or sampling rate.

    Attributes
    ----------
    free : ndarray, shape (channels, patterns)
        The patterns that a reference or a projector may have removed.
    kinds : ndarray of int, shape (channels,)
        Channels of one kind have one unit, and a like amount of noise.
    fields : tuple of ndarray, shape (channels, sources)
        Lead fields of MEG, contacts or bipolar channels; zero for a channel that has none.
    points : ndarray, shape (channels, 3), or None
        The positions from which the fields of contacts were made.
    leads : ndarray, shape (channels, electrodes), or None
        1 at a channel's anode, and -1 at its cathode.
    """

    free: np.ndarray
    kinds: np.ndarray
    fields: tuple[np.ndarray, ...] = ()
    points: np.ndarray | None = None
    leads: np.ndarray | None = None

    @classmethod
    def of_electrodes(cls, n_channels: int) -> Sensors:
        """Return what holds for any electrodes: they share a reference."""
        return cls(np.ones((n_channels, 1)), np.zeros(n_channels, int))

    @property
    def placed(self) -> np.ndarray:
        """Whether each channel has a lead field."""
        return np.count_nonzero(self.fields[0] if self.fields else self.free[:, :0], axis=1) > 0

    def take(self, rows: np.ndarray) -> Sensors:
        """Return these channels alone, in this order."""
        return replace(
            self,
            free=self.free[rows],
            kinds=self.kinds[rows],
            fields=tuple(field[rows] for field in self.fields),
            points=None if self.points is None else self.points[rows],
            leads=None if self.leads is None else self.leads[rows],
        )
