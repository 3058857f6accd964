"""The scikit-learn transformer."""

from __future__ import annotations

import warnings
from typing import Any

import mne
import numpy as np

from .. import options
from ..finding import DETECT, Search, opened, survey
from ..model import Model
from ..options import DEFAULT
from ..repairing import check_model, warn
from ..samples import Samples
from ..wording import counted, listing
from .inputs import check_info, check_rate, real_array
from .report import FillReport
from .trials import TrialModel

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError:
    # The name must exist even so, for help(eegcomplete) and for a star import.
    class TransformerMixin:  # type: ignore[no-redef]
        """Stands in for scikit-learn's."""

    class BaseEstimator:  # type: ignore[no-redef]
        """Stands in for scikit-learn's."""

        def __new__(cls, *args: Any, **options: Any) -> Any:
            raise ImportError("Repairer needs scikit-learn: pip install 'eegcomplete[decoding]'")


_SHORTEST = 8  # samples in a trial


class Repairer(TransformerMixin, BaseEstimator):
    """Repair trials inside a scikit-learn pipeline, with no leak between them.

    All learning is done in ``fit``, which ignores the labels and the trials' mean response.
    ``transform`` repairs each trial from its own samples alone, and never drops one.

    Parameters
    ----------
    info : mne.Info
        The channels, in the order of the arrays' second axis. Those in ``info["bads"]`` are
        filled in every trial.
    picks : str, list or slice, optional
        The channels to repair, as in :func:`repair`. The others pass through.
    model : Model, optional
        Of another run or of a study, as in :func:`repair`. It helps with channels that are dead
        throughout the training trials.
    detect : "all", or list of {"nan", "flat", "rail", "glitch"}
        What to look for in each trial. NaN and inf are lost in any case. "all" adds electrode
        faults, judged by what was usual in the training trials.
    max_gap : float
        As in :func:`repair`. A longer gap in most channels is only bridged by a straight line.
    max_error : float or None
        A fill whose expected error is over this is still written, but is warned of.
    fill : {"mean", "draw"}
        The expected value, or a random draw, which has the right power.
    random_state : int, numpy.random.Generator or None
        The seed.

    Attributes
    ----------
    learned_ : list of str
        The channels that had enough good data to be learned. Others are filled by a fixed sum.
    n_features_in_ : int
        The number of channels.

    Examples
    --------
    >>> decoder = make_pipeline(Repairer(epochs.info), CSP(), LDA())  # doctest: +SKIP
    >>> cross_val_score(decoder, epochs.get_data(), labels)  # doctest: +SKIP
    """

    def __init__(
        self,
        info: mne.Info,
        *,
        picks: Any = None,
        model: Model | None = None,
        detect: Any = DETECT,
        max_gap: float = DEFAULT.max_gap,
        max_error: float | None = DEFAULT.max_error,
        fill: str = DEFAULT.fill,
        random_state: Any = 0,
    ) -> None:
        self.info = info
        self.picks = picks
        self.model = model
        self.detect = detect
        self.max_gap = max_gap
        self.max_error = max_error
        self.fill = fill
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Repairer:
        """Learn how the channels relate. The training trials may be damaged too.

        Parameters
        ----------
        X : ndarray, shape (epochs, channels, times), or Epochs
            The trials, with NaN where samples are lost. Of Epochs, the bad channels and the
            ``BAD_`` annotations that name channels count too. They are not changed.
        y : array-like, optional
            Ignored.

        Returns
        -------
        self : Repairer
            The fitted transformer.
        """
        check_info(self.info)
        settings = options.checked(
            max_gap=self.max_gap,
            max_error=self.max_error,
            fill=self.fill,
            random_state=self.random_state,
        )
        check_model(self.model, settings)
        search = Search(picks=self.picks, detect=self.detect)
        if not len(data := _trials(X, self.info, self.picks)):
            raise ValueError("fit needs at least one trial, and X has none.")
        self._trained = trained = TrialModel.of(data, self.info, search, settings, self.model)
        rows = np.sort([row for rows, cap in trained.caps.values() for row in rows[cap.known]])
        self.learned_ = [self.info.ch_names[row] for row in rows]
        self.n_features_in_ = data.shape[1]
        warn(trained.notes)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Repair each trial by itself, and warn if any fill is unreliable.

        Parameters
        ----------
        X : ndarray, shape (epochs, channels, times), or Epochs
            As in ``fit``; the trials may have another length.

        Returns
        -------
        repaired : ndarray, shape (epochs, channels, times)
            In the order of ``info``, and finite in the picked channels.
        """
        data, report = self.repair(X)
        if report.unreliable.any():
            trials, rows = (
                np.flatnonzero(report.unreliable.any(axes)) for axes in ((1, 2), (0, 2))
            )
            names = listing([self._trained.info.ch_names[row] for row in rows])
            warnings.warn(
                f"Unreliable fills in {counted(len(trials), 'trial')} ({listing(trials)}), in "
                f"{names}: they are beyond max_gap or max_error, or the channel was dead in "
                "training and has no position, or the trial is in another unit. All trials were "
                "kept; repairer.repair(X) also returns which samples those are.",
                RuntimeWarning,
                stacklevel=3,
            )
        return data

    def repair(self, X: Any) -> tuple[np.ndarray, FillReport]:
        """Do as ``transform``, and return a report in place of the warning.

        Parameters
        ----------
        X : ndarray, shape (epochs, channels, times), or Epochs
            As in ``transform``.

        Returns
        -------
        repaired : ndarray, shape (epochs, channels, times)
            The trials.
        report : FillReport
            Which samples were filled, and how far to trust them.
        """
        check_is_fitted(self)
        data = _trials(X, self._trained.info, self._trained.search.picks)
        return data, self._trained.repair(data)

    def inverse_transform(self, X: Any) -> Any:
        """Return ``X``: a repair keeps the channels, so a decoder's patterns pass back through it.

        Parameters
        ----------
        X : ndarray
            Anything in the space of the repaired trials.

        Returns
        -------
        X : ndarray
            The same.
        """
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _trials(X: Any, info: mne.Info, picks: Any) -> np.ndarray:
    """Return a copy as (epochs, channels, times), with NaN for what Epochs mark as lost."""
    # scikit-learn splits Epochs into lists of single ones.
    listed = X if isinstance(X, list | tuple) and len(X) else [X]
    if all(isinstance(item, mne.BaseEpochs) for item in listed):
        X = [trial for epochs in listed for trial in _from_epochs(epochs, info, picks)]
    data = real_array(X, "X")
    if data.ndim != 3 or data.shape[1] != info["nchan"]:
        raise ValueError(
            f"X must be Epochs, or have the shape (epochs, {info['nchan']}, times) with a row for "
            f"each channel of info; got {data.shape}. For one trial, pass X[None]."
        )
    if data.shape[2] < _SHORTEST:
        raise ValueError(
            f"A trial needs at least {_SHORTEST} samples, and these have {data.shape[2]}. Cut "
            "longer epochs, or repair before cropping and decimating."
        )
    return data


def _from_epochs(epochs: mne.BaseEpochs, info: mne.Info, picks: Any) -> np.ndarray:
    if differing := sorted({*epochs.ch_names} ^ {*info.ch_names}):
        raise ValueError(
            f"The Epochs and the Repairer's info differ in the channels {listing(differing)}. "
            "Pick the same ones in both."
        )
    check_rate(epochs.info["sfreq"], info, "Epochs")
    search = Search(picks=picks, detect=())
    samples = opened(epochs, search, copy=True)
    if len(samples.inst) < len(epochs.selection):
        raise ValueError(
            "MNE drops some of these epochs on loading, so they would not match their labels. "
            "Call epochs.drop_bad() first, or keep them with reject_by_annotation=False."
        )
    samples = Samples(samples.inst.reorder_channels(info.ch_names))
    found = survey(samples, search)
    return np.where(
        samples.layout.mask(found.missing | found.holes),
        np.nan,
        samples.inst.get_data(np.arange(info["nchan"])),
    )
