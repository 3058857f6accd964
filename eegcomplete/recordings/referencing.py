"""References and projectors: what a repair must check, and what it must bring up to date."""

from __future__ import annotations

from dataclasses import dataclass, replace

import mne
import numpy as np
from mne.io.constants import FIFF
from scipy.spatial.distance import cdist

from ..signals import causes
from ..signals.model.reference import Reference
from ..signals.model.signal import SignalModel
from ..signals.runs import Runs
from ..signals.scan.reference import linked_halves, reference_of, were_reference
from .channels import MEG, locations, positions
from .finding import Survey
from .samples import Samples
from .wording import listing

FAULTY_REFERENCE = "faulty reference"
OWN_REFERENCE = "reference"

_UNLIKE = 30  # a factor by which the amplitudes of one session do not differ
_NOT_ZERO = 3e-2  # of a channel's variance, above which a sum of channels is clearly not zero
_TWIN = 0.015  # metres from an electrode's mirror image, within which another is its twin


@dataclass(frozen=True, eq=False)
class Signature:
    """What one electrode type shows of its reference and scale.

    Attributes
    ----------
    rereferenced : bool
        Whether ``info`` says that a reference was applied.
    averaged : bool
        Whether all channels sum to zero, the bad ones included.
    zero : tuple of str
        The channels that are zero throughout.
    names : tuple of str
        The channels of ``reference``.
    reference : Reference or None
        None if the samples do not show it.
    """

    rereferenced: bool
    averaged: bool
    zero: tuple[str, ...]
    names: tuple[str, ...]
    reference: Reference | None

    @classmethod
    def of(cls, samples: Samples, found: Survey, kind: str) -> Signature:
        """Take the signature of one type."""
        layout, rows = samples.layout, found.groups[kind]
        source = replace(
            found.source(samples, rows), hidden=(found.missing | found.suspect).take(rows)
        )
        judged, reference = reference_of(source.sample)
        zero = layout.names([row for row in found.zero if layout.ch_types[row] == kind])
        everything = reference_of(replace(source, hidden=Runs()).sample)[1]
        averaged = bool(everything and any(len(members) > 2 for members in everything.anchors))
        names = layout.names(rows[judged]) if reference else ()
        rereferenced = _rereferenced(samples.inst.info) and layout.ch_types[rows[0]] not in MEG
        return cls(rereferenced, averaged, zero, names, reference)

    def conflict(self, other: Signature) -> str:
        """Say why two recordings cannot share a model, or return ""."""
        for one, two in ((self, other), (other, self)):
            for names in one._anchors():
                if {*names} <= {*two.names} and two._is_not_zero(names):
                    return f"their reference differs: {listing(names, 3)} sum to zero in only one"
            if (
                one.rereferenced
                and (alive := sorted({*one.zero} & {*two.names}))
                and not one._anchors()
            ):
                return f"their reference differs: {listing(alive)} is zero in only one"
        if self.rereferenced != other.rereferenced and not (self._anchors() or other._anchors()):
            return "their reference differs: only one was re-referenced"
        common = [name for name in self.names if name in other.names]
        covariances = [side._among(common) for side in (self, other)]
        if not all(each.trace() > 0 for each in covariances):
            return ""
        # The share of the variance that lies in the mean over channels.
        low, high = sorted(each.mean() / each.diagonal().mean() for each in covariances)
        limit = 10 if self.rereferenced == other.rereferenced else 3
        if len(common) > 3 and high > limit * low and self.averaged != other.averaged:
            return "their reference differs: their channels share unlike amounts of signal"
        small, large = sorted(each.trace() ** 0.5 for each in covariances)
        if large > _UNLIKE * small:
            return f"one is {large / small:.2g} times as large; check their units and filters"
        return ""

    def _anchors(self) -> list[list[str]]:
        anchors = self.reference.anchors if self.reference else []
        return [[self.names[row] for row in rows] for rows in anchors]

    def _is_not_zero(self, names: list[str]) -> bool:
        covariance = self._among(names)
        return bool(covariance.sum() > _NOT_ZERO * covariance.diagonal().mean())

    def _among(self, names: list[str]) -> np.ndarray:
        rows = np.array([self.names.index(name) for name in names], int)
        return self.reference.covariance[np.ix_(rows, rows)] if self.reference else np.empty((0, 0))


def other_unit(data: np.ndarray, model: SignalModel | None) -> bool:
    """Tell whether (channels, times) of a model, NaN where lost, are far from its size."""
    rows = np.isfinite(data).sum(1) > 1
    if model is None or not rows.any():
        return False
    ratio = np.median(np.nanstd(data[rows], axis=1) / model.level.spread[rows].clip(1e-300))
    return not 1 / _UNLIKE < ratio < _UNLIKE


def withheld_references(samples: Samples, found: Survey) -> dict[str, list[int]]:
    """Return the dead channels that must not be rebuilt, as they are the reference; by reason."""
    own = _own_references(samples, found)
    faulty = sorted({*_faulty_references(samples, found)} - {*own})
    return {OWN_REFERENCE: own, FAULTY_REFERENCE: faulty}


def _faulty_references(samples: Samples, found: Survey) -> list[int]:
    """Return the bad channels that the data show to have been part of the reference."""
    bads = np.unique(found.caused_by(causes.BAD_CHANNEL).channel)
    faulty = []
    for rows in found.groups.values():
        good, bad = np.setdiff1d(rows, bads), np.intersect1d(rows, bads)
        if len(good) and len(bad) and samples.layout.ch_types[rows[0]] not in MEG:
            sample = found.source(samples, good).sample
            own = replace(found.source(samples, bad), hidden=Runs()).sample
            # A good channel that is zero is the reference, so a bad one cannot be.
            custom = _rereferenced(samples.inst.info) and not found.zero
            verdicts = were_reference(sample, own, custom)
            faulty += bad[verdicts].tolist()
    return faulty + _lost_halves(samples, found)


def _lost_halves(samples: Samples, found: Survey) -> list[int]:
    """Return the dead channels whose mirror image looks like half of a linked reference."""
    info, rows = samples.inst.info, found.groups.get("eeg", np.empty(0, int))
    dead = _dead(samples, found)
    if not (_rereferenced(info) and len(dead)) or found.zero or len(dead) == len(rows):
        return []
    points, good = positions(info), np.setdiff1d(rows, dead)
    images = points[good[linked_halves(found.source(samples, good).sample)]] * [-1, 1, 1]
    return dead[(cdist(points[dead], images) < _TWIN).any(1)].tolist()


def _dead(samples: Samples, found: Survey) -> np.ndarray:
    """Return the EEG channels that are missing throughout."""
    layout, rows = samples.layout, found.groups.get("eeg", np.empty(0, int))
    return rows[found.missing.count(layout.n_channels)[rows] == layout.n_times]


def _own_references(samples: Samples, found: Survey) -> list[int]:
    """Return the dead channels that are zero, and lie where ``info`` puts the others' reference."""
    info, rows = samples.inst.info, found.groups.get("eeg", np.empty(0, int))
    stated = np.array([info["chs"][row]["loc"][3:6] for row in rows]).reshape(-1, 3)
    points = locations(info)
    return [
        int(row)
        for row in _dead(samples, found)
        if np.isclose(stated, points[row], rtol=0, atol=1e-4).all(1).mean() > 0.5
        and not samples.read(np.array([row]), 0, samples.layout.n_times).any()
    ]


def extend_projectors(info: mne.Info, names: list[str]) -> list[str]:
    """Add channels that are good again to the average reference that waits to be applied.

    Returns the other waiting projectors that were made without them.
    """
    types = dict(zip(info.ch_names, info.get_channel_types(), strict=True))
    stale = []
    for projector in info["projs"]:
        data = projector["data"]
        kinds = {types.get(name) for name in data["col_names"]}
        absent = [name for name in names if types[name] in kinds and name not in data["col_names"]]
        if projector["active"] or not absent:
            continue
        if projector["kind"] == FIFF.FIFFV_PROJ_ITEM_EEG_AVREF:
            members = [name for name in info.ch_names if name in {*data["col_names"], *absent}]
            size = len(members)
            data.update(col_names=members, ncol=size, data=np.full((1, size), size**-0.5))
        else:
            stale.append(projector["desc"])
    return stale


def _rereferenced(info: mne.Info) -> bool:
    average = FIFF.FIFFV_PROJ_ITEM_EEG_AVREF
    projected = any(proj["active"] and proj["kind"] == average for proj in info["projs"])
    return bool(info["custom_ref_applied"]) or projected
