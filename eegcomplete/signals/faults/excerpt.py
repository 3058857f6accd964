"""Which stretches the search reads, and how they become `Bands`."""

from __future__ import annotations

import numpy as np
from scipy.fft import next_fast_len

from ..blocks import Block
from ..bridge import bridge
from ..runs import Pieces, Runs, expand
from ..track import Track
from .bands import WINDOW, Bands

_PIECES = 6  # of a sample from a longer recording
_LOST = 1.0  # seconds; a longer loss of most channels is passed over
_VALUES = 1 << 21  # in a block
_MARGIN = 6.0  # seconds on each side of a block, which inform its decisions
_FEWEST_EPOCHS = 8  # whose mean is taken for a response


def stretches(track: Track) -> Pieces:
    """Return the stretches that can be examined."""
    usable = (Runs.of(0, 0, track.n_times) - track.avoid - track.long_gaps(_LOST)).cut(track.breaks)
    return usable.select(usable.length >= max(track.samples(WINDOW / 2), 4))


def sample(track: Track, seconds: float) -> Block:
    """Return about that many seconds, in pieces that are spread evenly; all, if that is no more."""
    _, start, stop = whole = stretches(track)
    if whole.length.sum() > 1.1 * seconds * track.sfreq:
        longest = next_fast_len(track.samples(seconds / _PIECES), real=True)
        counts = np.maximum(whole.length // longest, 1)
        length = np.minimum(whole.length, longest).repeat(counts)
        step = (whole.length // counts).repeat(counts)
        start = start.repeat(counts) + step * expand(0 * counts, counts) + (step - length) // 2
        wanted = min(max(round(seconds * track.sfreq / length.mean()), 1), len(start))
        chosen = ((np.arange(wanted) + 0.5) * len(start) / wanted).astype(int)
        start, stop = start[chosen], (start + length)[chosen]
    return Block(np.column_stack([start, start, stop, stop]))


def blocks(track: Track) -> list[Block]:
    """Cover all that can be examined. The blocks of a long stretch have a length that is fast."""
    _, start, stop = whole = stretches(track)
    margin = track.samples(_MARGIN)
    size = next_fast_len(max(_VALUES // track.n_channels, 8 * margin), real=True)
    short = whole.length <= size
    spans, batch = np.column_stack([start, start, stop, stop])[short], whole.length[short].cumsum()
    found = [Block(part) for part in np.split(spans, np.flatnonzero(np.diff(batch // size)) + 1)]
    for first, last in zip(start[~short], stop[~short], strict=True):
        count = -(-(last - first - 2 * margin) // (size - 2 * margin))
        length = min(
            next_fast_len((last - first - 2 * margin) // count + 1 + 2 * margin, True), size
        )
        starts = np.linspace(first, last - length, count).astype(int)
        cuts = np.r_[first, (starts[1:] + starts[:-1] + length) // 2, last]
        found += [
            Block(s[None]) for s in np.column_stack([starts, cuts[:-1], cuts[1:], starts + length])
        ]
    return [block for block in found if len(block.spans)]


def read(track: Track, block: Block, response: np.ndarray | None) -> tuple[np.ndarray, Runs]:
    """Return a block's samples less the epochs' mean ``response``, and its bridged gaps."""
    data, lost = block.read(track), Runs()
    if response is not None:
        data -= response[:, block.times % response.shape[1]]
    if track.unknown:
        lost = Runs.from_mask(block.mask(track.unknown, track.n_channels))
        bridge(data, lost, block.lengths)
    return data, lost


def response_of(track: Track, block: Block) -> np.ndarray | None:
    """Return the (channels, times) mean of a sample's whole epochs, with outliers clipped.

    What every epoch shows at one latency is no fault, even if only one channel has it.
    """
    whole = Block(block.spans[block.lengths == track.epoch])
    if len(whole.spans) < _FEWEST_EPOCHS:
        return None
    epochs = read(track, whole, None)[0].reshape(track.n_channels, len(whole.spans), -1)
    epochs -= epochs.mean(2, keepdims=True)
    power = np.einsum("cet,cet->ce", epochs, epochs)
    weights = 1 / np.maximum(power / (4 * np.median(power, 1, keepdims=True) + 1e-300), 1)
    return (weights[:, None] @ epochs)[:, 0] / weights.sum(1, keepdims=True)


def bands_of(track: Track, block: Block, response: np.ndarray | None) -> Bands:
    """Return the `Bands` of a block."""
    return Bands.of(*read(track, block, response), block.lengths, track.sfreq)
