"""Sparse linear assignment."""

import numpy as np
from numba import njit

from cellsense_live.core.arrays import Floats, Ints
from cellsense_live.track.neighbours import NO_INDEX


def solve_assignment(columns: Ints, costs: Floats, column_count: int) -> Ints:
    """Find the one-to-one assignment of minimum total cost, where an unassigned row costs 0.

    This is the Hungarian (Munkres) method by shortest augmenting paths. A search visits only the
    rows that compete for a column.

    Parameters
    ----------
    columns, costs : (n, k)
        Row i may take `columns[i, j]` at `costs[i, j]`. Only negative costs are ever chosen.
    column_count
        The number of columns.

    Returns
    -------
    (n,)
        The column of each row, or NO_INDEX.
    """
    row_count = len(columns)
    indices = np.full((4, column_count + row_count), NO_INDEX, np.int64)
    values = np.zeros((3, column_count + row_count))
    values[0] = np.inf
    _augment_rows(np.ascontiguousarray(columns), np.ascontiguousarray(costs), indices, values)
    assignment = indices[0, :row_count]
    return np.where(assignment < column_count, assignment, NO_INDEX)


@njit(cache=True, nogil=True)
def _augment_rows(columns: Ints, costs: Floats, indices: Ints, values: Floats) -> None:
    column_of, row_of, predecessor, visited = indices[0], indices[1], indices[2], indices[3]
    distance, column_dual, row_dual = values[0], values[1], values[2]
    n, k = columns.shape
    for start in range(n):
        # Dijkstra over reduced costs. The first `final_count` visited columns are final.
        row, visited_count, final_count, length, column = start, 0, 0, 0.0, NO_INDEX
        while row != NO_INDEX:
            for j in range(k + 1):
                if j == k or costs[row, j] < 0:
                    # Each row has a dummy column that represents "unassigned".
                    column = columns[row, j] if j < k else len(row_of) - n + row
                    cost = costs[row, j] if j < k else 0.0
                    new_distance = length + cost - row_dual[row] - column_dual[column]
                    if distance[column] == np.inf:
                        visited[visited_count] = column
                        visited_count += 1
                    if new_distance < distance[column] - 1e-9:
                        distance[column], predecessor[column] = new_distance, row
            best = final_count
            for index in range(final_count + 1, visited_count):
                if distance[visited[index]] < distance[visited[best]]:
                    best = index
            column = visited[best]
            visited[best], visited[final_count] = visited[final_count], column
            final_count += 1
            length, row = distance[column], row_of[column]
        row_dual[start] += length
        for index in range(visited_count):
            other = visited[index]
            if index < final_count - 1:
                column_dual[other] -= length - distance[other]
                row_dual[row_of[other]] += length - distance[other]
            distance[other] = np.inf
        while column != NO_INDEX:
            row = predecessor[column]
            row_of[column] = row
            column_of[row], column = column, column_of[row]


@njit(cache=True, nogil=True)
def resolve_crossings(
    assignment: Ints,
    columns: Ints,
    costs: Floats,
    row_yx: Floats,
    column_yx: Floats,
    penalty: float,
) -> None:
    """Swap pairs of assignments, in place, that would make two cells exchange sides.

    Cells in a monolayer seldom pass through each other, which per-link costs cannot express.

    Parameters
    ----------
    assignment : (n,)
        The result of `solve_assignment`.
    columns, costs : (n, k)
        Its arguments.
    row_yx : (n, 2)
    column_yx : (m, 2)
    penalty
        The cost of a full reversal of the vector between two cells.
    """
    row_of = np.full(len(column_yx), NO_INDEX)
    for i in range(len(assignment)):
        if assignment[i] != NO_INDEX:
            row_of[assignment[i]] = i
    for i in range(len(assignment)):
        for rank in range(columns.shape[1]):
            a, b = assignment[i], columns[i, rank]
            if a == NO_INDEX or costs[i, rank] >= 0 or row_of[b] == NO_INDEX:
                continue
            j = row_of[b]
            uy, ux = row_yx[i, 0] - row_yx[j, 0], row_yx[i, 1] - row_yx[j, 1]
            vy, vx = column_yx[a, 0] - column_yx[b, 0], column_yx[a, 1] - column_yx[b, 1]
            dot_product = uy * vy + ux * vx
            if dot_product >= 0:
                continue
            cosine = dot_product / ((uy * uy + ux * ux) * (vy * vy + vx * vx)) ** 0.5
            current_cost, swapped_cost = -penalty * cosine, np.inf
            for other in range(columns.shape[1]):
                if columns[i, other] == a:
                    current_cost += costs[i, other]
                if columns[j, other] == b:
                    current_cost += costs[j, other]
                if columns[j, other] == a and costs[j, other] < 0:
                    swapped_cost = costs[i, rank] + costs[j, other]
            if swapped_cost < current_cost:
                assignment[i], assignment[j], row_of[a], row_of[b] = b, a, j, i
