"""The front door: find the damage, fill it, and leave the marks true."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import mne
import numpy as np

from .. import __version__
from ..signals import causes, pipeline
from ..signals.bridge import bridge_track
from ..signals.fill import Estimator, Fill
from ..signals.pipeline import Repair
from ..signals.runs import Runs
from ..signals.settings import Settings
from ..signals.statistics import SCORED
from ..signals.threads import both
from . import channels, options, verdict, wording
from .baseline import true_baseline
from .faults import Faults
from .finding import DETECT, Search, Survey, opened, require_signal, survey
from .inspecting import name_suspects
from .layout import Recording
from .log import Fit, RepairLog
from .model import Model, priors_of
from .options import DEFAULT
from .progress import log_level, progress
from .referencing import withheld_references
from .samples import Samples


def repair(
    inst: Recording,
    *,
    missing: Any = None,
    picks: Any = None,
    method: str = DEFAULT.method,
    rank: Any = "auto",
    model: Model | None = None,
    detect: Any = DETECT,
    annotations: Any = (),
    events: np.ndarray | None = None,
    tmin: float | None = None,
    tmax: float | None = None,
    max_gap: float = DEFAULT.max_gap,
    max_error: float | None = DEFAULT.max_error,
    fill: str = DEFAULT.fill,
    prior: bool = DEFAULT.prior,
    uncertainty: bool = DEFAULT.uncertainty,
    random_state: Any = 0,
    copy: bool = True,
    verbose: bool | str | int | None = None,
) -> tuple[Recording, RepairLog]:
    """Repair bad channels and dropouts from the measured samples.

    A gap gets its conditional mean under a Tucker model with a learned prior. Where held-out
    samples show the data to be of low rank, Tucker-NCG fills it instead. A channel with no data of
    its own becomes a fixed sum of others. ``log.estimators`` says which ran.

    Samples that are not missing come back bit for bit.
    What was repaired loses its bad mark. The rest stays
    bad, and one ``RuntimeWarning`` says why: a channel is in ``info["bads"]``, a span of Raw is
    annotated ``BAD_unrepaired``, an epoch is dropped. Repair before filtering and referencing.

    Parameters
    ----------
    inst : Raw, Epochs or Evoked
        The recording. Its ``info["bads"]``, NaN, acquisition skips and ``BAD_`` annotations that
        name channels count as missing.
    missing : array of bool, list, Annotations, Faults or autoreject.RejectLog, optional
        Further damage: a mask shaped like the data of all channels, in which True means lost;
        channel names; Annotations; or the result of :func:`find_faults` or :func:`read_faults`,
        which is applied as it stands: nothing else is looked for but NaN, unless ``detect="all"``.
        For Epochs also an (epochs, channels) mask, a list of
        channel names for each epoch, or a RejectLog.
    picks : str, list or slice, optional
        The channels to repair and learn from, as in MNE but with bad ones included. By default,
        all EEG, ECoG, sEEG and DBS. EOG, ECG, EMG and MEG can be added; MEG is also repaired if
        no electrode holds a signal. Each type has its own model.
    method : {"tucker", "tt"}
        "tt" fits a tensor train to the gaps by TT-WOPT, which is slower and on ongoing EEG no more
        accurate. Dead channels are rebuilt alike by both.
    rank : "auto", tuple of int or dict
        The n-rank (channel, time, segment) or the TT-ranks, or a dict of them by channel type.
        "auto" estimates it from the observed samples. An n-rank below that estimate, and any
        TT-ranks, hold the fill to that rank. ``log.rank`` can be given back.
    model : Model, optional
        What :func:`fit` learned from other runs of the session, or :func:`fit_study` from other
        people, for channels that are dead here.
    detect : "all", or list of {"nan", "flat", "rail", "glitch"}
        What to look for in the samples. NaN and inf are missing in any case. "all" adds the
        electrode faults of :func:`find_faults`, so that an unmarked recording needs no marks.
    annotations : list of str
        Descriptions of further annotations to repair.
    events : ndarray, shape (n_events, 3), optional
        With ``tmin`` and ``tmax``, the events around which all channels are lost, as under a
        stimulation pulse. Epochs and Evoked use their own time zero by default.
    tmin, tmax : float, optional
        The first and last lost time around each event, in seconds.
    max_gap : float
        The longest stretch, in seconds, that is filled when over three quarters of a type's
        channels are lost at once.
    max_error : float or None
        A fill whose expected error, relative to the channel's RMS, is over this stays bad.
        None keeps every fill.
    fill : {"mean", "draw"}
        The expected value, which has the least error; or a random draw, which has the right power.
    prior : bool
        False runs the algorithm as published, on low rank alone.
    uncertainty : bool
        Whether to compute ``log.std``, the standard deviation of each repaired sample.
    random_state : int, numpy.random.Generator or None
        The seed.
    copy : bool
        False repairs a preloaded or memory-mapped ``inst`` in place. An interrupted call then
        leaves it partly repaired.
    verbose : bool, str, int or None
        MNE's logging level for this call.

    Returns
    -------
    repaired : Raw, Epochs or Evoked
        A loaded recording of the same kind.
    log : RepairLog
        What changed, what did not, and the error to expect.

    Examples
    --------
    >>> repaired, log = eegcomplete.repair(raw)  # doctest: +SKIP
    >>> repaired.filter(1, 40)  # doctest: +SKIP
    """
    search = Search(missing, picks, detect, annotations, events, tmin, tmax)
    settings = options.checked(
        method=method,
        prior=prior,
        max_gap=max_gap,
        max_error=max_error,
        fill=fill,
        uncertainty=uncertainty,
        random_state=random_state,
    )
    check_model(model, settings)
    with log_level(verbose):
        samples = opened(inst, search, copy)
        log = finish(samples, examine(inst, samples, search), search, settings, model, rank)
    warn(log.notes)
    return samples.inst, log


def examine(inst: Recording, samples: Samples, search: Search) -> Survey:
    """Find the damage in the `opened` samples of a recording. Nothing is changed."""
    found = survey(samples, search)
    require_signal(found, samples)
    found.notes += _lost_on_loading(inst, samples.inst)
    if search.picks is None:
        found.notes += verdict.unpicked(samples, found)
    return found


def finish(
    samples: Samples,
    found: Survey,
    search: Search,
    settings: Settings,
    model: Model | None,
    rank: Any,
) -> RepairLog:
    """Do as `run`, and also point out if much of the cap was rebuilt."""
    log = run(samples, found, search, settings, model, rank)
    return replace(log, notes=(*log.notes, *verdict.extent(samples.inst.info, log)))


def run(
    samples: Samples,
    found: Survey,
    search: Search,
    settings: Settings,
    model: Model | None,
    rank: Any = "auto",
    *,
    logged: bool = True,
) -> RepairLog:
    """Repair the damage that was found, in place.

    Unless the caller hands on the log, ``logged`` is false: no n-rank or suspect is looked for.
    """
    ranks = {kind: options.checked_rank(rank, settings.method, kind) for kind in found.groups}
    withheld = withheld_references(samples, found)
    priors = priors_of(model, samples, found, withheld)
    baseline = true_baseline(samples, found.rows, found.missing) if found.missing else None
    searched = found.faults is not None or isinstance(search.missing, Faults)
    tracks = {
        kind: replace(found.track(samples, kind), baseline=baseline, searched=searched)
        for kind in found.groups
    }

    def planned() -> dict[str, Repair]:
        repairs = {}
        for kind, track in tracks.items():
            with progress(f"Repairing {kind}") as report:
                own = replace(settings, rank=ranks[kind] if logged else None)
                repairs[kind] = pipeline.plan_repair(track, own, priors[kind], report)
        return repairs

    if logged and found.faults is None:
        repairs = both(planned, lambda: name_suspects(found, samples))[0]
    else:
        repairs = planned()

    # Whatever can refuse the call has come before this, the only step that changes samples.
    for kind, track in tracks.items():
        pipeline.write(track, repairs[kind].fill)
    if found.holes:
        idle = np.unique(found.holes.channel)
        bridge_track(found.track_of(samples, idle), found.holes.take(idle))

    log = _gather(samples, found, repairs, withheld, settings)
    of_run = any(known.run for known in priors.values())
    log.settings.update(
        asdict(settings),
        rank="auto" if all(asked == "auto" for asked in ranks.values()) else "given",
        version=__version__,
        model=model is not None and (of_run or "study"),
        session=search.verdict is not None,
        detect=search.detect,
        annotations=search.annotations,
    )
    if isinstance(faults := search.missing, Faults):
        added = int(np.isnan(faults.table["probability"]).sum())
        log.settings["faults"] = {
            "listed": len(faults),
            "rejected": faults.n_rejected,
            "added": added,
        }
    log = _settle(samples, found, log, baseline is not None)
    mne.utils.logger.info(replace(log, notes=()).summary())
    return log


def warn(notes: Sequence[str]) -> None:
    """Give the notes of a public function as one warning to its caller."""
    if notes:
        # Not mne.utils.warn, which is silent at the log level that batch scripts set.
        warnings.warn("\n".join(notes), RuntimeWarning, stacklevel=3)


def check_model(model: object, settings: Settings) -> None:
    """Refuse what is no model, or one that the settings would not use."""
    if model is not None and not isinstance(model, Model):
        raise TypeError(
            "model must come from eegcomplete.fit, fit_study or read_model; "
            f"got {type(model).__name__}."
        )
    if model is not None and not settings.prior:
        raise ValueError("A model is a prior. Leave out either model or prior=False.")


def _lost_on_loading(inst: Recording, loaded: Recording) -> list[str]:
    if not isinstance(inst, mne.BaseEpochs):
        return []
    lost = np.setdiff1d(inst.selection, loaded.selection)
    if len(lost) == 0:
        return []
    reasons = sorted({reason for number in lost for reason in loaded.drop_log[number]})
    return [
        f"MNE dropped {wording.counted(len(lost), 'epoch')} on loading, before any repair "
        f"({wording.listing(reasons)}). To keep damaged trials, repair the Raw and then epoch it."
    ]


def _gather(
    samples: Samples,
    found: Survey,
    repairs: dict[str, Repair],
    withheld: dict[str, list[int]],
    settings: Settings,
) -> RepairLog:
    """Put the types' repairs together."""
    layout, fills, fits, rebuilt = samples.layout, [], {}, []
    left = {reason: layout.whole(rows) for reason, rows in withheld.items()}
    refused, rms = Runs.union(*left.values()), np.full(layout.n_channels, np.nan)
    for kind, done in repairs.items():
        rows, cap, fill = found.groups[kind], done.cap, done.fill
        fills.append(fill.on(rows))
        kept = Runs.union(
            *(fill.estimators.get(e, Runs()) for e in (Estimator.BY_BAND, Estimator.REWIRED))
        )
        rebuilt += rows[np.setdiff1d(fill.runs.channel, np.r_[cap.known, kept.channel])].tolist()
        rms[rows] = cap.rms
        found.notes += wording.filled_in(cap.notes, layout.names(rows))
        for reason, runs in done.unrepaired.items():
            left[str(reason)] = left.get(reason, Runs()) | (runs.put(rows) - refused)
        power = np.empty(0)
        if cap.moments:
            power = np.linalg.eigvalsh(cap.moments.covariance[SCORED].sum(0))[::-1].clip(0)
        rank, share = tuple(map(int, fill.rank)), power / (power.sum() or 1)
        fits[kind] = Fit(rows, rank, int(cap.rank), share, fill.history, bool(fill.converged))
    fill = Fill.join(fills)
    return RepairLog(
        _layout=layout,
        settings={},
        causes=found.causes,
        _filled=fill.runs,
        _errors=np.sqrt(fill.variance) / rms[fill.runs.channel],
        left={reason: runs for reason, runs in left.items() if runs},
        _fits=fits,
        rebuilt=layout.names(sorted(rebuilt)),
        _deviations=np.empty(0) if settings.uncertainty and fill.std is None else fill.std,
        _rms=rms,
        suspects=layout.names(sorted(set(found.suspects))),
        examined=found.examined,
        estimators={str(name): runs for name, runs in fill.estimators.items() if runs},
    )


def _settle(samples: Samples, found: Survey, log: RepairLog, had_baseline: bool) -> RepairLog:
    """Leave the recording's bookkeeping true, and complete the log."""
    inst, layout = samples.inst, samples.layout
    marked = verdict.decide(layout, found, log._unfilled)
    unobserved, conditions = verdict.unobserved_latencies(layout, found, log._filled)
    notes = verdict.explain(samples, log, marked) + found.notes
    if len(loose := np.unique((found.caused_by(causes.RAIL) & marked.spans).channel)):
        notes.append(
            f"At the rail beyond repair: {wording.listing(layout.names(loose))}. If the electrode "
            "was loose, the samples between those stretches are no EEG either; annotate them, or "
            'add it to info["bads"].'
        )
    if len(unobserved):
        of = f" of {wording.listing(conditions)}" if conditions else ""
        also = " and from other conditions" if conditions else ""
        notes.append(
            f"No epoch{of} observed {wording.counted(len(unobserved), 'sample')} from "
            f"{unobserved[0]:.4g} to {unobserved[-1]:.4g} s. They were filled from the times "
            f"around them{also}, so do not measure an evoked "
            "response there."
        )
    if not all(fit.converged for fit in log._fits.values()):
        notes.append("The solver stopped short of its tolerance. Check the fills with validate.")
    if (
        had_baseline
        and true_baseline(samples, np.unique(log._filled.channel), log._unfilled) is None
    ):
        notes.append(
            "Damaged samples went into the baseline correction, so baseline is now None. "
            f"Call apply_baseline({inst.baseline}) again."
        )
        inst.baseline = None
    notes += verdict.mark(samples, found, marked)
    lost = np.union1d(found.rejected, marked.dropped)
    log = replace(
        log,
        _fits={kind: _recounted(samples, found, log, kind) for kind in log._fits},
        bads=layout.names(marked.bads),
        selection=np.setdiff1d(np.arange(layout.shape[0]), lost) if layout.epoch else None,
        unobserved=unobserved,
        notes=tuple(notes),
    )
    if log._filled:
        line = f"eegcomplete {__version__}: {wording.headline(log)}"
        inst.info["description"] = "\n".join(filter(None, [inst.info["description"], line]))
    return log


def _recounted(samples: Samples, found: Survey, log: RepairLog, kind: str) -> Fit:
    """Return a fit whose data rank allows for channels that turned bad or were not picked."""
    layout, fit = samples.layout, log._fits[kind]
    good = ~np.isin(layout.ch_names, [*samples.inst.info["bads"], *log.rebuilt])
    good &= np.isin(layout.ch_types, channels.MEG if kind == "meg" else kind)
    good[found.zero + found.stepped] = False
    picked = np.count_nonzero(good[fit.rows])
    return replace(fit, data_rank=int(min(fit.data_rank, picked) + good.sum() - picked))
