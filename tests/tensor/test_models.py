"""The three models: values, gradients, preconditioners and changes of rank."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eegcomplete.tensor import CP, TensorTrain, Tucker, decompose, refine
from eegcomplete.tensor import observed as layouts
from eegcomplete.tensor.model import flatten, grow, weighted_cost

SHAPE = (5, 4, 6, 3)
RANKS = {Tucker: (3, 2, 4, 2), TensorTrain: (1, 3, 4, 2, 1), CP: (3,)}
FORMULAS = {Tucker: "ia,jb,kc,ld,abcd", TensorTrain: "xia,ajb,bkc,cly", CP: "ia,ja,ka,la"}


@pytest.fixture(params=RANKS, ids=lambda kind: kind.__name__)
def model(request):
    return request.param.random(SHAPE, RANKS[request.param])


def sample(layout, share=0.5):
    rng = np.random.default_rng(1)
    known = rng.random(SHAPE) < share
    return layout(rng.standard_normal(SHAPE) * known, known)


def roughness(tensor):
    steps = np.diff(tensor, axis=0)
    return (steps**2).sum() / 2, -np.diff(steps, axis=0, prepend=0, append=0)


def assert_gradient(cost, point):
    differences = [
        (cost(point + step)[0] - cost(point - step)[0]) / 2e-6 for step in 1e-6 * np.eye(len(point))
    ]
    gradient = cost(point)[1]
    assert_allclose(gradient, differences, atol=1e-6 * np.abs(gradient).max())


def test_full_tensor_follows_the_definition(model):
    expected = np.einsum(FORMULAS[type(model)] + "->ijkl", *model.parts)
    assert_allclose(model.full(), expected, atol=1e-12)
    assert_allclose(model.energy(), (expected**2).sum())


@pytest.mark.parametrize("split", [1, 2, 3])
@pytest.mark.parametrize("layout", [layouts.Dense, layouts.listed])
def test_gradient_matches_finite_differences(model, layout, split, monkeypatch):
    observed = sample(layout)
    monkeypatch.setattr(observed, "best_split", lambda inner: split)
    assert_gradient(weighted_cost(model, observed), flatten(model.parts))


def test_gradient_with_a_penalty_or_a_restraint(model):
    observed = sample(layouts.Dense)
    cost = weighted_cost(model, observed, roughness)
    assert_gradient(model.restrained(cost, observed), flatten(model.parts))


def test_tiles_and_lists_give_the_plain_misfit(monkeypatch):
    monkeypatch.setattr(layouts, "_TILE", 64)
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((45, 3)), rng.standard_normal((37, 3))
    known = rng.random((45, 37)) < 0.5
    values = rng.standard_normal(known.shape) * known
    error = known * (left @ right.T - values)
    for layout in layouts.Dense, layouts.listed:
        expected = (error**2).sum() / 2, error @ right, error.T @ left
        for found, wanted in zip(layout(values, known).misfit(left, right), expected, strict=True):
            assert_allclose(found, wanted)


@pytest.mark.parametrize("kind", [Tucker, TensorTrain])
def test_preconditioned_step_is_newtons_near_a_complete_tensor(kind):
    true = kind.random(SHAPE, RANKS[kind])
    observed = layouts.Dense(true.full(), np.ones(SHAPE, bool))
    point = flatten(true.parts)
    point += 1e-5 * np.random.default_rng(1).standard_normal(len(point))
    cost = weighted_cost(true, observed)
    before, gradient = cost(point)
    step = flatten(true.at(point).precondition(true.at(gradient).parts, 0.0))
    assert cost(point - step)[0] < 1e-6 * before


def test_free_values_are_the_rank_of_the_jacobian(model):
    point = flatten(model.parts)
    # Each entry is linear in each single value, so whole steps give exact derivatives.
    columns = [
        (model.at(point + step).full() - model.full()).ravel() for step in np.eye(len(point))
    ]
    assert np.linalg.matrix_rank(columns, 1e-8) == model.n_free(SHAPE, model.rank)


@pytest.mark.parametrize("kind", [Tucker, TensorTrain])
@pytest.mark.parametrize("layout", [layouts.Dense, layouts.listed])
def test_growing_and_truncating_keep_the_tensor(kind, layout):
    model = kind.random(SHAPE, RANKS[kind])
    rank = kind.feasible(SHAPE, tuple(np.add(model.rank, 1)))
    larger = grow(model, sample(layout), rank, np.random.default_rng(0))
    assert larger.rank == rank
    assert_allclose(larger.full(), model.full(), atol=1e-10)
    assert_allclose(larger.truncated(model.rank).full(), model.full(), atol=1e-10)


@pytest.mark.parametrize(("method", "kind"), [("tucker", Tucker), ("tt", TensorTrain)])
def test_decompose_is_exact_at_the_true_rank_and_optimal_for_a_matrix(method, kind):
    true = kind.random(SHAPE, RANKS[kind]).full()
    assert_allclose(decompose(true, method=method, rank=RANKS[kind]).full(), true, atol=1e-10)
    matrix = np.random.default_rng(0).standard_normal((7, 9))
    lost = np.linalg.norm(decompose(matrix, method=method, rank=3).full() - matrix)
    assert_allclose(lost, np.linalg.norm(np.linalg.svd(matrix)[1][3:]))


@pytest.mark.parametrize("method", ["tucker", "tt"])
def test_a_penalty_fills_an_unobserved_slice(method):
    true = np.einsum("i,j,k", np.linspace(1, 2, 9), [1.0, -2, 3], [2.0, 1, 1, 4])
    damaged = true.copy()
    damaged[4] = np.nan

    def penalty(tensor):
        value, gradient = roughness(tensor)
        return value / 100, gradient / 100

    start = decompose(np.nan_to_num(damaged), method=method, rank=1)
    assert_allclose(refine(start, damaged, penalty=penalty, n_iter=60).full()[4], true[4], 1e-3)
