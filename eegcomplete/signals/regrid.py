"""Where rows are absent from a stream, judged by its packet counter or its timestamps.

Rows may also be resent or swapped. ``contents`` tells these apart: it has a number for each row,
which is equal where the samples are. An ``order`` has each row's rank in time; copies share one.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_WINDOW = 2.0  # seconds within which some packet arrives on time
_FEWEST_VALUES = 16  # a shorter counter steps back by chance whenever a few packets are lost
_NEAR = 1 / 8  # of a wrap; a step back by less is as likely a late packet as a long loss
_CHUNKS = 32  # stamped chunks, among which some arrive on time
_SIGNIFICANT = 8  # times the chunks' median jitter, over the root of their number; about 5 sigma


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
            rows = np.arange(max(0, row - _CHUNKS), min(len(timestamps), row + _CHUNKS))
            delay = timestamps[rows] * sfreq - rows
            doubtful = np.median(delay[rows > row]) - delay[rows <= row].min() < lost[row] / 2
            remedy = "The timestamps show no such loss. Remove those rows"
        if doubtful:
            raise ValueError(
                f"After sample {row}, either {lost[row]} samples were lost, or the counter goes "
                f"back for rows that are out of order, repeated or corrupt. {remedy}, or split the "
                "recording there."
            )


def order_by_timestamps(timestamps: np.ndarray, sfreq: float, contents: np.ndarray) -> np.ndarray:
    """Return the order of the rows. It follows the stamps only if these are exact."""
    stamps, first, order = np.unique(timestamps, return_index=True, return_inverse=True)
    copies = np.array_equal(contents[first][order], contents) and np.diff(contents).any()
    exact = len(stamps) > 1 and copies and _is_on_grid(np.diff(stamps) * sfreq)
    return order if exact else np.arange(len(timestamps))


def _is_on_grid(steps: np.ndarray) -> bool:
    return bool(np.abs(steps - np.rint(steps)).max() < 0.4 and steps.min() > 0.5)


def lost_by_timestamps(timestamps: np.ndarray, sfreq: float) -> np.ndarray:
    """Return the samples lost after each sample but the last.

    Jitter and late bursts pass, and a clock drifts slowly; a loss delays all that follows at once.
    """
    delay = (timestamps - timestamps[0]) * sfreq - np.arange(len(timestamps))
    _check_clock(delay, sfreq)
    steps = np.diff(delay) + 1
    if _is_on_grid(steps):
        single = steps[steps < 1.5]
        return np.rint(steps / (single.mean() if len(single) else 1)).astype(np.int64) - 1
    if (starts := _chunks(steps, sfreq)) is not None:
        return _lost_between_chunks(delay, starts, sfreq)
    window = max(16, round(_WINDOW * sfreq))
    for reach in (window // 8, window // 4, window):  # look further as the drift becomes known
        calm, places = _candidates(delay, window)
        places, sizes = _confirmed(delay, places, reach)
        delay -= _drift(calm, places) * np.arange(len(delay))
    lost = np.zeros(len(steps), np.int64)
    lost[places - 1] = sizes
    return lost


def _check_clock(delay: np.ndarray, sfreq: float) -> None:
    # Rows that share a stamp count once, at the last of them.
    rows = np.r_[np.flatnonzero(np.abs(np.diff(delay) + 1) > 1e-6), len(delay) - 1]
    rows = rows if len(rows) > 1 else np.arange(len(delay))
    lag = max(1, min(round(sfreq * len(rows) / len(delay)), len(rows) // 4))
    rises, spans = delay[rows[lag:]] - delay[rows[:-lag]], rows[lag:] - rows[:-lag]
    pace = 1 + np.median(rises / spans)
    if not 0.9 < pace < 1.9:
        raise ValueError(
            f"The timestamps advance by {pace / sfreq:.3g} a sample, but {sfreq:g} Hz means "
            f"{1 / sfreq:.3g}. Give them in seconds, and check the sampling rate."
        )
    if (rises + spans).min() < -_WINDOW * sfreq:
        raise ValueError(
            f"The timestamps jump back near sample {rows[rises.argmin() + lag]}. Split the "
            "recording there, or use a counter."
        )


def _chunks(steps: np.ndarray, sfreq: float) -> np.ndarray | None:
    """Return each chunk's first row, if its rows share one stamp or are counted back from one."""
    usual = np.median(steps)
    usual = 0 if np.mean(steps == 0) > 1 / 3 else usual
    starts = 1 + np.flatnonzero(np.abs(steps - usual) > 0.3)  # more than a stamp's rounding
    if len(starts) < 4 or np.mean(np.abs(steps - usual) < 0.01) < 1 / 3:
        return None
    if (size := np.gcd.reduce(np.diff(starts))) > 1:  # with the borders that jitter does not show
        return np.union1d(0, np.arange(starts[0] % size, len(steps) + 1, size))
    jittery = usual == 0 or np.mean(steps[starts - 1] < usual) > 1 / 4  # no loss shortens a step
    return np.r_[0, starts] if jittery and len(starts) > len(steps) / (_WINDOW * sfreq) else None


def _lost_between_chunks(delay: np.ndarray, starts: np.ndarray, sfreq: float) -> np.ndarray:
    """Return the losses from one delay for each chunk, since its rows share their jitter."""
    from scipy.ndimage import minimum_filter1d

    lengths = np.diff(starts, append=len(delay))
    level = np.minimum.reduceat(delay, starts)
    window = max(_CHUNKS, round(_WINDOW * sfreq / lengths.mean()))
    falls = -np.diff(level)[np.diff(level) < 0]  # these show the jitter without the losses
    jitter = float(np.median(falls)) if len(falls) else 0.0
    for reach in (window // 4, window, 2 * window):  # look further as the drift becomes known
        floor = minimum_filter1d(level, window, mode="nearest", origin=-(window // 2))
        # The last chunks may just be late: nothing follows that would show it.
        places = 1 + np.flatnonzero(np.diff(floor)[:-3] > max(0.5, jitter))
        places, rises, errors = _significant(level, places, reach, jitter)
        calm = np.minimum(level, floor + np.quantile(level - floor, 0.9))
        drift = _drift(np.repeat(calm, lengths), starts[places])
        level -= drift * (starts + lengths / 2)
    size = np.median(lengths)
    whole = np.rint(rises / size) * size  # chunks of one size are lost whole
    snap = (np.mean(lengths % size == 0) > 0.9) & (np.abs(rises - whole) < errors)
    lost = np.zeros(len(delay) - 1, np.int64)
    lost[starts[places] - 1] = np.rint(np.where(snap, whole, rises))
    return lost


def _significant(
    level: np.ndarray, places: np.ndarray, reach: int, jitter: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the places where the level rises by more than jitter can, the rises and that limit."""
    while True:
        edges = np.r_[0, places, len(level)]
        first, last = np.maximum(edges[:-2], places - reach), np.minimum(edges[2:], places + reach)
        rises = np.array(
            [
                np.quantile(level[b:c], 0.1) - np.quantile(level[a:b], 0.1)
                for a, b, c in zip(first, places, last, strict=True)
            ]
        )
        errors = 0.5 + _SIGNIFICANT * jitter * np.sqrt(1 / (places - first) + 1 / (last - places))
        score = np.r_[np.inf, rises / errors, np.inf]
        # The weakest goes first, which lengthens the stretches that judge its neighbours.
        weak = (score[1:-1] < 1) & (score[1:-1] <= np.minimum(score[:-2], score[2:]))
        if not weak.any():
            return places, rises, errors
        places = places[~weak]


def _candidates(delay: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the delay with late bursts cut down, and the samples before which it may step up."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    # No sample is stamped early, so the floor under the coming delays rises exactly at a loss.
    floor = minimum_filter1d(delay, window, mode="nearest", origin=-(window // 2))
    calm = np.minimum(delay, floor + np.quantile(delay - floor, 0.95))
    jumps = np.diff(floor, prepend=floor[0])
    width, shifts = _mean_shifts(calm, window // 2)
    plain = (jumps > 1.5) & (jumps == maximum_filter1d(jumps, min(2 * width, 16) + 1))
    # A loss that is no larger than the jitter shows only in the mean.
    faint = (shifts > 0.5) & (shifts == maximum_filter1d(shifts, 2 * width + 1))
    places = np.flatnonzero(plain | (faint & ~maximum_filter1d(plain, 2 * width + 1)))
    return calm, places[(places >= width) & (places <= len(delay) - width)]


def _mean_shifts(delay: np.ndarray, widest: int) -> tuple[int, np.ndarray]:
    """Return the least width that averages the jitter out, and the mean after less that before."""
    total, best = np.r_[0, np.cumsum(delay)], (np.inf, 1, np.zeros(len(delay)))
    for power in range(1, min(widest, len(delay) // 4).bit_length()):
        width = 1 << power
        means = (total[width:] - total[:-width]) / width
        shifts = means[width:] - means[:-width]
        noise = np.diff(np.quantile(shifts, [0.02, 0.5]))[0] / 2  # losses widen only the top
        if noise < best[0]:
            best = noise, width, np.pad(shifts, (width, width - 1))
        if noise < 0.1:
            break
    return best[1:]


def _confirmed(delay: np.ndarray, places: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the places at which the delay rises by whole samples and stays, and by how many."""
    while True:
        edges = np.r_[0, places, len(delay)]
        stretches = zip(edges, edges[1:], edges[2:], strict=False)
        sizes = np.array(
            [
                _rise(delay[max(a, b - reach) : b], delay[b : min(c, b + reach)])
                for a, b, c in stretches
            ],
            np.int64,
        )
        if sizes.all():
            return places, sizes
        places = places[sizes > 0]


def _rise(before: np.ndarray, after: np.ndarray) -> int:
    """Return the whole rise between two stretches, or 0 if jitter can explain it."""
    levels = np.array([np.quantile(part, [0.1, 0.5]) for part in (before, after)])
    rise, jitter = levels[1, 0] - levels[0, 0], np.diff(levels).min()
    return round(rise) if rise > 4 * jitter * np.sqrt(1 / len(before) + 1 / len(after)) else 0


def _drift(delay: np.ndarray, places: np.ndarray) -> float:
    """Return the clock's gain in samples a sample: the slope between the losses."""
    edges = np.r_[0, places, len(delay)]
    times = np.arange(len(delay)) - np.repeat((edges[:-1] + edges[1:] - 1) / 2, np.diff(edges))
    return float(times @ delay / max(times @ times, 1))
