import numpy as np
from numpy.testing import assert_allclose

from eegcomplete.tensor.optimize import minimize


def plain(point, value, gradient):
    return gradient


def rosenbrock(point):
    x, y = point
    bend = y - x * x
    return 100 * bend**2 + (1 - x) ** 2, np.array([-400 * x * bend - 2 * (1 - x), 200 * bend])


def test_follows_a_curved_valley_without_ever_rising():
    start = np.array([-1.2, 1.0])
    point, progress = minimize(rosenbrock, start, plain, max_iter=200, tol=0, target=1e-16)
    assert progress.converged
    assert_allclose(point, 1, atol=1e-6)
    assert (np.diff(progress.loss) <= 0).all()


def test_conjugacy_and_the_preconditioner_save_iterations():
    curvature = np.geomspace(1, 1e3, 30)

    def count(precondition):
        def cost(point):
            return point @ (curvature * point) / 2, curvature * point

        _, progress = minimize(cost, np.ones(30), precondition, max_iter=5000, tol=0, target=1e-12)
        return len(progress.loss)

    assert count(plain) < 500  # steepest descent needs thousands
    assert count(lambda point, value, gradient: gradient / curvature) == 1


def test_a_step_that_overflows_is_shortened():
    def cost(point):
        return np.cosh(point).sum(), np.sinh(point)

    point, _ = minimize(cost, np.array([12.0]), plain, max_iter=100, tol=1e-12)
    assert_allclose(point, 0, atol=1e-5)


def test_a_stationary_start_is_kept():
    point, progress = minimize(rosenbrock, np.ones(2), plain, max_iter=10, tol=0)
    assert progress.converged
    assert_allclose(point, 1)
