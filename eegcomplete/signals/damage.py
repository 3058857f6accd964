"""Random masks in the shapes in which real recordings lose data."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .runs import Runs

_SPAN_SECONDS = (0.5, 3.0)
_PACKET_SECONDS = (0.008, 0.04)

Shape = tuple[int, int]


def _scattered(shape: Shape, sfreq: float, share: float, rng: np.random.Generator) -> Runs:
    rows = (Runs.from_mask(rng.random((1, shape[1])) < share) for _ in range(shape[0]))
    return Runs.union(*(runs.put([row]) for row, runs in enumerate(rows)))


def _spans(shape: Shape, sfreq: float, share: float, rng: np.random.Generator) -> Runs:
    n_channels, n_times = shape
    seconds = np.minimum(_SPAN_SECONDS, n_times / sfreq / 4)
    # The channels lie end to end, so that the share holds for short data too.
    start, stop = _place(n_channels * n_times, seconds * sfreq, share, rng)
    row, start, stop = start // n_times, start % n_times, start % n_times + stop - start
    return Runs.of(row, start, stop.clip(max=n_times)) | Runs.of(row + 1, 0, stop - n_times)


def _dying(shape: Shape, sfreq: float, share: float, rng: np.random.Generator) -> Runs:
    rows = _some(shape[0], share, rng)
    return Runs.of(rows, shape[1] * rng.uniform(0.3, 0.7, len(rows)), shape[1])


def _packets(shape: Shape, sfreq: float, share: float, rng: np.random.Generator) -> Runs:
    times = Runs.of(0, *_place(shape[1], np.multiply(_PACKET_SECONDS, sfreq), share, rng))
    return times.on(np.arange(shape[0]))


def _dead(shape: Shape, sfreq: float, share: float, rng: np.random.Generator) -> Runs:
    return Runs.of(_some(shape[0], share, rng), 0, shape[1])


def _some(total: int, share: float, rng: np.random.Generator) -> np.ndarray:
    """Choose a share of ``total`` items: at least one, and never all of several."""
    return rng.choice(total, max(1, min(round(share * total), total - 1)), replace=False)


def _place(
    total: int, limits: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Spread gaps with lengths between the limits over a line, with a good sample between them."""
    shortest, longest = np.round(limits).clip(1).astype(int)
    count = max(1, round(2 * share * total / (shortest + longest)))
    length = rng.integers(shortest, longest + 1, count)
    length = length[np.cumsum(length + 1) <= total]
    good_before = np.sort(rng.choice(total - length.sum(), len(length), replace=False))
    stop = good_before + np.cumsum(length)
    return stop - length, stop


# Each kind with the share that is drawn unless another is asked for.
KINDS: dict[str, tuple[Callable[[Shape, float, float, np.random.Generator], Runs], float]] = {
    "scattered": (_scattered, 0.3),
    "spans": (_spans, 0.1),
    "dying": (_dying, 0.1),
    "packets": (_packets, 0.05),
    "dead": (_dead, 0.1),
}


def draw_damage(
    kind: str,
    shape: Shape,
    sfreq: float,
    rng: np.random.Generator,
    *,
    share: float | None = None,
    epoch: int | None = None,
) -> Runs:
    """Draw the samples that a (channels, times) recording loses to one kind of damage.

    ``share`` counts channels for "dying" and "dead", and samples otherwise. Where epochs of
    ``epoch`` samples lie end to end, spans and dying electrodes take whole epochs.
    """
    if kind not in KINDS:
        raise ValueError(f"The kind of damage must be one of {', '.join(KINDS)}; got {kind!r}.")
    draw, usual = KINDS[kind]
    share = usual if share is None else share
    if not 0 < share < 1:
        raise ValueError(f"share must lie between 0 and 1, such as 0.1 for 10%; got {share}.")
    if epoch is None or kind not in ("spans", "dying"):
        return draw(shape, sfreq, share, rng)
    n_epochs = shape[1] // epoch
    if kind == "spans":
        row, index = np.divmod(_some(shape[0] * n_epochs, share, rng), n_epochs)
        return Runs.of(row, index * epoch, (index + 1) * epoch)
    runs = draw((shape[0], n_epochs), sfreq, share, rng)
    return Runs.of(runs.channel, runs.start * epoch, runs.stop * epoch)
