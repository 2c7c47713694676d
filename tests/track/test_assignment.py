import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from cellsense_live.track.assignment import resolve_crossings, solve_assignment
from cellsense_live.track.neighbours import NO_INDEX


@given(st.integers(0, 999), st.integers(0, 60), st.integers(4, 60), st.booleans())
def test_assignment_matches_the_optimum_of_a_dense_solver(seed, rows, columns, ties):
    rng = np.random.default_rng(seed)
    candidates = rng.random((rows, columns)).argsort(axis=1)[:, :4]
    costs = rng.normal(-1, 2, (rows, 4)).round(0 if ties else 9)
    dense = np.zeros((rows, columns))
    np.put_along_axis(dense, candidates, np.minimum(costs, 0), axis=1)

    assignment = solve_assignment(candidates, costs, columns)

    assigned_rows = np.flatnonzero(assignment != NO_INDEX)
    assert len(set(assignment[assigned_rows])) == len(assigned_rows)
    assert (dense[assigned_rows, assignment[assigned_rows]] < 0).all()
    optimal_cost = dense[linear_sum_assignment(dense)].sum()
    assert dense[assigned_rows, assignment[assigned_rows]].sum() == pytest.approx(optimal_cost)


@pytest.mark.parametrize(("margin", "expected"), [(2.9, [0, 1]), (3.1, [1, 0])])
def test_crossing_needs_a_margin_above_the_penalty(margin, expected):
    yx, candidates = np.array([[0.0, 0], [0, 10]]), np.array([[0, 1], [0, 1]])
    costs = np.array([[-5, -5 - margin], [-5, -5]])
    assignment = solve_assignment(candidates, costs, 2)
    resolve_crossings(assignment, candidates, costs, yx, yx + 1, 3.0)
    assert assignment.tolist() == expected
