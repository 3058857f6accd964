"""Each electrode's present state, from the last seconds of a stream.

The offline search, `faults`, judges those seconds. It compares a channel with the rest of its
cap, so two things that may hold for a whole cap are tested beside it: mains that dwarfs the EEG,
and channels that share no signal, as on a desk.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.fft import rfft, rfftfreq
from scipy.special import expit

from .. import causes
from ..bridge import bridge
from ..faults.cap import MOST_FAULTY, has_bad_reference, unrelated
from ..faults.evidence import Evidence
from ..faults.judge import FEWEST_CHANNELS, FEWEST_SECONDS, Judge
from ..faults.network import KINDS
from ..faults.search import lasting_faults
from ..faults.spans import POSSIBLE, window_odds
from ..statistics import BANDS, band_covariances, detrended, diagonals, scored_energy
from ..threads import own_threads
from ..track import Track
from .electrodes import Electrodes
from .scalp import shows_head

FINE, UNKNOWN, LOST = "fine", "unknown", "lost"
FLAT, RAILED, NOISY, MAINS, FLOATING = "flat", "railed", "noisy", "mains", "floating"
STATES = (FINE, FLAT, RAILED, NOISY, MAINS, FLOATING, LOST, UNKNOWN)
LINES = (50.0, 60.0)  # Hz

_PRESENT, _CONTEXT = 6, 16  # the last windows that make the present, and that inform it
_PERSISTS = 12  # the last windows that a fault must fill, to be expected to go on
_LIKELY = 0.75  # the mean probability of a fault in them, from which it is present
_HUM = 100.0  # the power of mains over that from 1 to 40 Hz, from which no electrode is fine
_LINE_WIDTH = 2.0  # Hz to each side
_FEWEST_FOR_PATTERNS = 6  # channels, among which more than a common signal can be told from chance
# By the number of channels, the highest correlation that 4 s of noise leave the median channel.
_CHANCE = ([6, 8, 14], [0.48, 0.37, 0.34])
_WHITE = 2.0  # the power density from 1 to 8 Hz over that from 20 to 40 Hz, which EEG exceeds

_STATE_OF = {causes.MAINS: MAINS, causes.FLOATING: FLOATING, causes.SILENT: FLAT}


class State(str):
    """An electrode's state, such as ``"fine"`` or ``"noisy"``, with the ``reason`` in words."""

    reason: str

    def __new__(cls, name: str, reason: str = "") -> State:
        """Make a string that also has a reason."""
        state = super().__new__(cls, name)
        state.reason = reason
        return state


class Assessment(NamedTuple):
    """``states``, and masks of the channels that the search finds faulty or clearly sound."""

    states: list[State]
    faulty: np.ndarray
    sound: np.ndarray

    @classmethod
    def blank(cls, n_channels: int, reason: str) -> Assessment:
        """Say nothing of any channel."""
        return cls([State(UNKNOWN, reason)] * n_channels, *np.zeros((2, n_channels), bool))


def assess(hops: Sequence[np.ndarray], electrodes: Electrodes, *, focal: bool) -> Assessment:
    """Judge the channels as they are at the end of some hops. ``focal`` is as in `Judge.of`."""
    track = electrodes.track(hops)
    found = Assessment.blank(track.n_channels, f"measured for under {FEWEST_SECONDS:g} s of late")
    seen = track.n_times - track.missing.count(track.n_channels)
    if not len(rows := np.flatnonzero(seen >= FEWEST_SECONDS * track.sfreq)):
        return found
    with own_threads():
        last = bridged(track, rows, track.n_times - track.samples(4), track.n_times)
        cap = None if focal else cap_state(last, track.sfreq)
        for row in rows:
            found.states[row] = cap or State(
                UNKNOWN, f"under {FEWEST_CHANNELS} channels to compare"
            )
        if cap != FLOATING and (learned := Judge.of(track, np.inf, focal=focal)):
            judge, evidence = learned
            faults = {fault.channel: fault.kind for fault in lasting_faults(judge, track.n_times)}
            recent = Evidence(*(part[-_CONTEXT:] for part in evidence))
            odds, kinds, in_all = window_odds(judge, recent, np.zeros(len(judge.rows), bool))
            present, kinds = odds[-_PRESENT:], kinds[-_PRESENT:].sum(0)
            persists = np.quantile(odds[-_PERSISTS:], 0.1, axis=0) > _LIKELY
            lasting = [*faults, *judge.rows[persists & (odds[-1] > _LIKELY)]]
            for index in np.flatnonzero(present.mean(0) > _LIKELY):
                faults.setdefault(int(judge.rows[index]), KINDS[kinds[index].argmax()])
            for row in judge.rows:
                found.states[row] = cap or State(FINE)
            for channel, kind in faults.items():
                found.states[channel] = State(_STATE_OF.get(kind, NOISY), _reason(kind))
            # Nothing could stand in for what is in most channels.
            if len(faults) <= MOST_FAULTY * len(judge.rows) and not in_all[-_PRESENT:].all():
                found.faulty[lasting] = True
            found.sound[judge.rows] = (
                np.maximum(present.max(0), expit(judge.lasting[:, 0])) < POSSIBLE
            )
        hum = _hum(last[:, -track.samples(2) :], track.sfreq)
    for row, ratio in zip(rows[hum > _HUM], hum[hum > _HUM], strict=True):
        if found.states[row] in (FINE, UNKNOWN):
            found.states[row] = State(MAINS, f"mains is {ratio**0.5:.0f} times as large as the EEG")
    return found


def bridged(track: Track, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return some samples with straight lines over their gaps."""
    data = track.read(max(start, 0), stop, rows)
    bridge(data, np.isnan(data), np.array([data.shape[1]]))
    return data


def cap_state(data: np.ndarray, sfreq: float) -> State | None:
    """Return the state of all channels if about 4 s of them show no head; otherwise None.

    The scalp spreads each source over several electrodes, so that channels stay correlated from 4
    to 40 Hz when their one strongest shared signal is taken out. Open inputs share at most that
    one. A few channels show this only now and then, so without a sign of a head they are unknown.
    """
    data, length = data[np.ptp(data, axis=1) > 0], round(sfreq)
    n_channels, count = len(data), data.shape[1] // length
    if not (n_channels and count) or sfreq < 2 * BANDS[-1]:
        return None
    bands = band_covariances(data[:, : count * length].reshape(n_channels, count, length), sfreq)
    power, widths = np.median(diagonals(bands), axis=1), np.diff(BANDS)
    covariance = np.tensordot(widths[2:] / power[2:-1], bands[2:-1], 1)
    off = State(FLOATING, "the channels show no EEG: is the cap on, with reference and ground?")
    if n_channels >= _FEWEST_FOR_PATTERNS:
        sizes, axes = np.linalg.eigh(correlation := _normalised(covariance))
        rest = _normalised(correlation - sizes[-1] * np.outer(axes[:, -1], axes[:, -1]))
        return off if _closest(rest) < np.interp(n_channels, *_CHANCE) else None
    white = power[1:3].sum() / widths[1:3].sum() < _WHITE * power[5] / widths[5]
    if white:
        return off
    if has_bad_reference(covariance):
        return State(UNKNOWN, "the channels hold nearly one signal: is the reference on?")
    if n_channels > 1 and unrelated(covariance):
        return State(UNKNOWN, "the channels share no signal: is the cap on?")
    if n_channels >= FEWEST_CHANNELS and not shows_head(data, sfreq):
        return State(UNKNOWN, "nothing tells the channels from open inputs: is the cap on?")
    return None


def _normalised(covariance: np.ndarray) -> np.ndarray:
    size = np.sqrt(covariance.diagonal().clip(1e-12 * covariance.max() + 1e-300))
    return covariance / size / size[:, None]


def _closest(correlation: np.ndarray) -> float:
    """Return the median channel's highest correlation with another."""
    return float(np.median(np.abs(correlation - np.diag(correlation.diagonal())).max(1)))


def _hum(data: np.ndarray, sfreq: float) -> np.ndarray:
    """Return each channel's power at the mains frequencies, over that from 1 to 40 Hz."""
    tapered = detrended(data) * np.hanning(data.shape[1])
    near = np.abs(rfftfreq(data.shape[1], 1 / sfreq)[:, None] - LINES).min(1) < _LINE_WIDTH
    lines = 2 * np.sum(np.abs(rfft(tapered, norm="ortho")[:, near]) ** 2, axis=1)
    return lines / scored_energy(tapered, sfreq).clip(1e-300)


def _reason(kind: str) -> str:
    return {
        causes.NOISY: "noise that the other channels do not share",
        causes.HISS: "high-frequency noise, as from muscle",
        causes.MAINS: "more mains than in the other channels",
        causes.DRIFT: "slow swings, as from sweat",
        causes.FLOATING: "none of the EEG that the other channels show",
        causes.SILENT: "far smaller than the other channels",
    }.get(kind, f"looks like {causes.cause(kind).words}")
