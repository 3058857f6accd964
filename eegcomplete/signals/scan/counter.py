"""Where rows are absent from a stream, judged by its packet counter.

Rows may also be resent or swapped. ``contents`` tells these apart: it has a number for each row,
which is equal where the samples are. An ``order`` has each row's rank in time; copies share one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .clock import CHUNKS, lost_by_timestamps

_FEWEST_VALUES = 16  # a shorter counter steps back by chance whenever a few packets are lost
_NEAR = 1 / 8  # of a wrap; a step back by less is as likely a late packet as a long loss


@dataclass(frozen=True, eq=False)
class Counter:
    """A counter whose value is ``low + stride * count``, with each row's count in ``counts``.

    Counts wrap at ``wrap``, or never if that is 0. A packet holds ``size`` rows, unless ``odd``
    gives another size for its count.
    """

    counts: np.ndarray
    low: int
    stride: int
    wrap: int
    size: int
    odd: dict[int, int]

    @classmethod
    def of(cls, values: np.ndarray, modulo: int | None) -> Counter:
        """Learn how a column counts, or say why it does not."""
        if np.abs(values - np.rint(values)).max() > 0.01:
            raise ValueError(
                "The counter does not count: its values are not whole numbers. If it was scaled to "
                "volts with the EEG, pass the original column."
            )
        values = np.rint(values).astype(np.int64)
        low, high = int(values.min()), int(values.max())
        if low == high:
            raise ValueError("The counter does not count: it never changes. Check the column.")
        if modulo and high - low >= modulo:
            raise ValueError(
                f"The counter runs from {low} to {high}, so it cannot wrap at modulo={modulo}. "
                "Give the value that it would reach in place of 0."
            )
        stride = int(np.gcd.reduce(np.r_[values - low, modulo or 0]))
        counts = (values - low) // stride
        starts = np.flatnonzero(np.diff(counts, prepend=-1))
        wrap = _wrap(counts[starts], starts, modulo // stride if modulo else None, stride)
        return cls(counts, low, stride, wrap, *_sizes(counts[starts[1:-1]], np.diff(starts)[1:]))

    @property
    def period(self) -> int:
        """The rows in one wrap, or 0."""
        return self.wrap * self.size + sum(size - self.size for size in self.odd.values())

    def sizes(self, counts: np.ndarray) -> np.ndarray:
        """Return the rows in the packets of some counts."""
        sizes = np.full(len(counts), self.size)
        for count, size in self.odd.items():
            sizes[counts == count] = size
        return sizes

    def packets(self) -> np.ndarray:
        """Return each packet's first row. One that came twice in a row counts as two."""
        starts = np.flatnonzero(np.diff(self.counts, prepend=-1))
        lengths, sizes = np.diff(starts, append=len(self.counts)), self.sizes(self.counts[starts])
        uneven = lengths % sizes > 0
        uneven[[0, -1]] &= (lengths > sizes)[[0, -1]]
        if uneven.any():
            raise _uneven(starts[uneven.argmax()], self.size)
        within = np.arange(len(self.counts)) - np.repeat(starts, lengths)
        return np.flatnonzero(within % np.repeat(sizes, lengths) == 0)

    def lost(self) -> np.ndarray:
        """Return the rows lost after each row but the last. The rows must be in order."""
        last = self.packets()[1:] - 1
        count, steps = self.counts[last], np.diff(self.counts)[last]
        steps = steps % self.wrap if self.wrap else steps
        if (steps == 0).any():
            raise _uneven(last[(steps == 0).argmax()], self.size)
        if (steps < 0).any():
            raise _not_upward(last[steps.argmin()])
        lost = np.zeros(len(self.counts) - 1, np.int64)
        lost[last] = (steps - 1) * self.size
        for odd, size in self.odd.items():
            lost[last] += (size - self.size) * ((odd - count - 1) % self.wrap < steps - 1)
        return lost

    def run_on(self, row: int, n_rows: int) -> np.ndarray:
        """Return the values that would have followed a packet's last row."""
        counts = self.counts[row] + 1 + np.arange(n_rows)
        counts = counts % self.wrap if self.wrap else counts
        return self.low + self.stride * np.repeat(counts, self.sizes(counts))[:n_rows]


def _wrap(counts: np.ndarray, starts: np.ndarray, given: int | None, stride: int) -> int:
    """Return the number of counts in a wrap, or 0, from each packet's count and first row."""
    steps, size = np.diff(counts), int(counts.max()) + 1
    falls = np.flatnonzero(steps < -size / 2)
    wrap = given or (size if len(falls) else 0)
    if (share := np.mean((steps % wrap if wrap else steps) == 1)) <= 0.5:
        raise ValueError(
            f"The counter does not count: only {share:.0%} of its steps are +{stride}. "
            "Check the column and modulo."
        )
    whole = np.count_nonzero(steps == 1 - size)
    plain = whole > len(falls) / 2 and (whole > 1 or size.bit_count() == 1)
    if len(falls) and not given and not plain:
        raise _not_upward(starts[falls[0] + 1] - 1)
    if len(falls) > 2 and size < wrap:
        raise ValueError(f"The counter wraps after {size * stride}, not modulo={wrap * stride}.")
    if len(falls) > 2 and np.diff(np.unique(counts)).max() > max(1, size / 4):
        raise ValueError(
            "The counter does not count evenly: it skips the same values in each cycle, which may "
            "be its way or a loss. Renumber it without them, or give timestamps instead."
        )
    return wrap


def _sizes(counts: np.ndarray, lengths: np.ndarray) -> tuple[int, dict[int, int]]:
    """Return the packets' usual size, and that of the counts which have another in every cycle."""
    size = int(np.median(lengths)) if len(lengths) else 1
    others, times = np.unique(counts[lengths != size], return_counts=True)
    odd = {}
    for count in np.setdiff1d(others[times > 1], counts[lengths == size]).tolist():
        if np.ptp(own := lengths[counts == count]) == 0:
            odd[count] = int(own[0])
    return size, odd


def _uneven(row: int, size: int) -> ValueError:
    return ValueError(
        f"The counter does not count evenly after sample {row}: most values last {size} sample(s). "
        "Either rows are lost within a packet, or other rows have its number. Remove that packet."
    )


def _not_upward(row: int) -> ValueError:
    return ValueError(
        f"The counter goes back after sample {row}, and the rows there are neither resent nor "
        "swapped. If it wraps there, give modulo; if it starts anew, split the recording."
    )


def order_by_counter(counter: Counter, contents: np.ndarray) -> np.ndarray:
    """Return the order of the rows. A step back that nothing explains stays a step forward."""
    starts, wrap = counter.packets(), counter.wrap
    steps = np.diff(counter.counts[starts], prepend=counter.counts[0] - 1)
    if wrap:
        steps = wrap // 2 - (wrap // 2 - steps) % wrap  # the nearer way round
    if (steps > 0).all():
        return np.arange(len(contents))
    packets = [part.tobytes() for part in np.split(contents, starts[1:])]
    lively = np.diff(contents, prepend=contents[1])[starts] != 0  # flat rows are equal anyway
    numbers: list[int] = []
    seen: dict[int, bytes] = {}
    front = 0
    while (index := len(numbers)) < len(steps):
        placed = [] if steps[index] > 0 else _behind(index, front, steps, packets, seen, wrap)
        if placed and (steps[index] == 0 or lively[index] or placed[0] not in seen):
            seen.update(zip(placed, packets[index : index + len(placed)], strict=True))
            numbers += placed
            if len(numbers) < len(steps):
                steps[len(numbers)] += placed[-1] - front
            continue
        front += int(steps[index]) if steps[index] > 0 else max(1, int(steps[index]) + wrap)
        seen[front] = packets[index]
        numbers.append(front)
    lengths = np.diff(starts, append=len(contents))
    keys = np.repeat(np.array(numbers) * lengths.max() - starts, lengths) + np.arange(len(contents))
    return np.unique(keys, return_inverse=True)[1]


def _behind(
    first: int, front: int, steps: np.ndarray, packets: list[bytes], seen: dict, wrap: int
) -> list[int]:
    """Return the numbers of the packets from ``first`` on that lie behind the front.

    Each must repeat the packet of its number, or fill a hole; otherwise there are none.
    """
    filled: dict[int, bytes] = {}
    placed, number = [], front
    for index in range(first, len(steps)):
        if (number := number + int(steps[index])) > front:
            break
        if (seen.get(number) or filled.setdefault(number, packets[index])) != packets[index]:
            return []
        placed.append(number)
    if filled and wrap:
        # After a long loss, packets may land in an earlier hole by chance.
        likely = number == front + 1 or -steps[first] <= _NEAR * wrap
        return placed if likely and wrap >= _FEWEST_VALUES else []
    return placed


def lost_by_counter(counter: Counter, timestamps: np.ndarray | None, sfreq: float) -> np.ndarray:
    """Return the samples lost after each sample but the last. Timestamps tell the whole wraps."""
    lost, period = counter.lost(), counter.period
    if not period:
        return lost
    if counter.wrap >= _FEWEST_VALUES:
        _check_long_losses(lost, counter, timestamps, sfreq)
    if timestamps is not None:
        unseen = lost_by_timestamps(timestamps - np.r_[0, np.cumsum(lost)] / sfreq, sfreq)
        lost += np.rint(unseen / period).astype(np.int64) * period
    return lost


def _check_long_losses(
    lost: np.ndarray, counter: Counter, timestamps: np.ndarray | None, sfreq: float
) -> None:
    """Refuse a loss of over half a wrap that may be a step back, or one corrupt count."""
    period, size = counter.period, counter.size
    for row in np.flatnonzero(lost >= period / 2).tolist():
        near = slice(max(0, row - size), row + size + 1)
        if timestamps is None:
            doubtful = lost[near].sum() >= (1 - _NEAR) * period
            remedy = "Give timestamps too, which tell these apart"
        else:
            rows = np.arange(max(0, row - CHUNKS), min(len(timestamps), row + CHUNKS))
            delay = timestamps[rows] * sfreq - rows
            doubtful = np.median(delay[rows > row]) - delay[rows <= row].min() < lost[row] / 2
            remedy = "The timestamps show no such loss. Remove those rows"
        if doubtful:
            raise ValueError(
                f"After sample {row}, either {lost[row]} samples were lost, or the counter goes "
                f"back for rows that are out of order, repeated or corrupt. {remedy}, or split the "
                "recording there."
            )
