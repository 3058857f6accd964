"""Time the tensor solvers beside TensorLy, teneva and pyttb, and print a Markdown table.

    python benchmarks/solvers.py

Each solver is given the true rank and must recover the hidden entries of an exact tensor to 1e-4.
A peer is timed at the smallest iteration budget on its list that suffices. Ours run with their
defaults. No peer has FBCP or the nuclear-norm methods. Exit status 1: ours missed the accuracy.
"""

import logging
import sys
import time

import numpy as np
import pyttb
import teneva
import tensorly
from pyttb.gcp.handles import Objectives
from pyttb.gcp.optimizers import LBFGSB

from eegcomplete.tensor import CP, TensorTrain, Tucker, complete

ACCURACY = 1e-4


def tensorly_tucker(values, known, rank, budget):
    options = {"mask": known, "n_iter_max": budget, "tol": 0, "random_state": 0}
    return tensorly.tucker_to_tensor(tensorly.decomposition.tucker(values, rank, **options))


def tensorly_cp(values, known, rank, budget):
    options = {"mask": known, "n_iter_max": budget, "tol": 0, "random_state": 0}
    return tensorly.cp_to_tensor(tensorly.decomposition.parafac(values, rank, **options))


def teneva_als(values, known, rank, budget):
    start = list(TensorTrain.random(values.shape, rank, 2).cores)
    index = np.argwhere(known)
    return teneva.full(teneva.als(index, values[known > 0], start, budget, e=None, lamb=1e-9))


def pyttb_gcp(values, known, rank, budget):
    start = pyttb.ktensor(list(CP.random(values.shape, rank, 2).factors))
    data, mask = pyttb.tensor(values), pyttb.tensor(known)
    solver = LBFGSB(maxiter=budget, factr=10)
    fit = pyttb.gcp_opt(data, rank, Objectives.GAUSSIAN, solver, start, mask, printitn=0)[0]
    return fit.full().data


# Method, model, shape, rank, share missing, and peers with their iteration budgets.
CP_PEERS = {
    "TensorLy": (tensorly_cp, (20, 30, 45, 70, 100, 150)),
    "pyttb": (pyttb_gcp, (20, 30, 45, 70, 100, 150)),
}
TUCKER_PEERS = {"TensorLy": (tensorly_tucker, (20, 28, 40))}
TT_PEERS = {"teneva": (teneva_als, (4, 6, 9, 14, 20, 30, 50))}
CASES = [
    ("tucker", Tucker, (64, 250, 200), (8, 12, 10), 0.7, TUCKER_PEERS),
    ("tt", TensorTrain, (12,) * 5, (1, 5, 5, 5, 5, 1), 0.9, TT_PEERS),
    ("cp", CP, (100,) * 3, 8, 0.7, CP_PEERS),
    ("fbcp", CP, (100,) * 3, 8, 0.7, {}),
    ("silrtc", Tucker, (60,) * 3, 3, 0.5, {}),
    ("falrtc", Tucker, (60,) * 3, 3, 0.5, {}),
    ("halrtc", Tucker, (60,) * 3, 3, 0.5, {}),
]


def timed(true, lost, solve, *arguments):
    """Return the seconds that a call takes, and its error on the hidden entries."""
    start = time.perf_counter()
    found = solve(*arguments)
    seconds = time.perf_counter() - start
    return seconds, np.linalg.norm((found - true)[lost]) / np.linalg.norm(true[lost])


def race(method, kind, shape, rank, share, peers):
    true = kind.random(shape, rank, 1).full()
    lost = np.random.default_rng(0).random(shape) < share
    options = {"method": method, "rank": "auto" if method.endswith("lrtc") else rank}
    runs = [timed(true, lost, lambda: complete(true, lost, **options).tensor) for _ in range(3)]
    ours, error = min(runs)
    verdicts = []
    for name, (peer, budgets) in peers.items():
        for budget in budgets:
            theirs, missed = timed(true, lost, peer, true * ~lost, 1.0 * ~lost, rank, budget)
            if missed <= ACCURACY:
                break
        outcome = f"{theirs / ours:.0f} times" if missed <= ACCURACY else f"error {missed:.0e}"
        verdicts.append(f"{name} {theirs:.2f} s ({outcome})")
    size, others = " x ".join(map(str, shape)), "; ".join(verdicts) or "none"
    print(f"| {method} | {size} | {rank} | {share:.0%} | {ours:.3f} s | {error:.0e} | {others} |")
    return error <= ACCURACY


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # pyttb remarks on memory order at every step
    print("| Method | Shape | Rank | Missing | Ours | Error | Peers |\n" + "| --- " * 7 + "|")
    solved = [race(*case) for case in CASES]
    sys.exit(int(not all(solved)))
