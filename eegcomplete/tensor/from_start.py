"""Tucker and TT fits for callers that bring their own start, and perhaps a penalty."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .checks import Rank, read_entries, read_rank, require_modes
from .model import LowRank, Penalty, descend
from .observed import observe
from .tt import TensorTrain
from .tucker import Tucker

_KINDS: dict[str, type[Tucker] | type[TensorTrain]] = {"tucker": Tucker, "tt": TensorTrain}


def decompose(tensor: ArrayLike, *, method: str = "tucker", rank: Rank) -> LowRank:
    """Truncate a complete tensor by the higher-order SVD or by TT-SVD.

    Parameters
    ----------
    tensor : array
        Without missing entries.
    method : "tucker" or "tt"
    rank : int or sequence of int
        As for `complete`.

    Returns
    -------
    model : Tucker or TensorTrain
        Its ``full()`` is the truncated tensor.
    """
    if method not in _KINDS:
        raise ValueError(f"method must be 'tucker' or 'tt', got {method!r}.")
    values, known = read_entries(tensor, None)
    require_modes(values.shape)
    if not known.all():
        raise ValueError("The tensor has missing entries. Use complete() to fit it.")
    kind = _KINDS[method]
    return kind.from_full(values, read_rank(kind, values.shape, rank))


def refine(
    start: LowRank,
    array: ArrayLike,
    missing: ArrayLike | None = None,
    *,
    penalty: Penalty | None = None,
    n_iter: int = 20,
    tol: float = 0.0,
) -> LowRank:
    """Lower half the squared misfit on the observed entries, plus a penalty, by NCG.

    It does not warn of stopping early, and accepts unobserved slices, which a penalty may fix.

    Parameters
    ----------
    start : Tucker, TensorTrain or CP
        From `decompose` or an earlier fit. Its rank is kept.
    array, missing : array
        As for `complete`.
    penalty : callable or None
        Maps the model's full tensor to a value and its gradient, a tensor of the same shape.
    n_iter : int
        The most iterations.
    tol : float
        Stop sooner, once iterations lower the cost by less than this share of it.

    Returns
    -------
    model : Tucker, TensorTrain or CP
    """
    values, known = read_entries(array, missing)
    if values.shape != start.shape:
        raise ValueError(f"The start has shape {start.shape}, but the array {values.shape}.")
    if not known.any():
        raise ValueError("Every entry is missing, so there is nothing to fit.")
    return descend(start, observe(values, known), n_iter, tol, penalty=penalty)[0]
