"""The handout's SGD, for thousands of epochs at about the price of one.

Each update is an affine map of the weights, which is a matrix once a 1 is appended to them. The
examples are never shuffled, so every epoch is the same product of those matrices.
"""

import numpy as np

# Floating point can move the change in a cost near 200 by this much.
_COST_CHANGE_ERROR = 5e-13


def weights_by_epoch(design, y, alpha, epochs):
    """Row k holds the weights after k epochs, from the zeros in row 0 up to row `epochs`."""
    weight_count = design.shape[1]
    rows = np.eye(weight_count + 1)[-1:]  # These are the starting zeros, with the 1 appended.
    leap = _epoch_matrix(design, y, alpha)
    # `leap` advances by as many epochs as there are rows, so each turn doubles the rows.
    while len(rows) <= epochs:
        rows, leap = np.concatenate([rows, rows @ leap.T]), leap @ leap
    return rows[: epochs + 1, :weight_count]


def _epoch_matrix(design, y, alpha):
    example_count, weight_count = design.shape
    updates = np.tile(np.eye(weight_count + 1), (example_count, 1, 1))
    updates[:, :weight_count] -= alpha * design[:, :, None] * np.c_[design, -y][:, None]
    # Multiplying neighbours in pairs keeps their order, and leaves the long loop to NumPy.
    while len(updates) > 1:
        unpaired = updates[len(updates) // 2 * 2 :]
        updates = np.concatenate([updates[1::2] @ updates[:-1:2], unpaired])
    return updates[0]


def stopping_epochs(costs, eps, tmax):
    """The epochs at which SGD could stop, give or take one, if costs[k] follows k epochs."""
    changes = np.abs(np.diff(costs[: tmax + 1]))

    def stop_for(threshold):
        # The True at the end makes a run that never converges go on until tmax.
        first_small_change = int(np.argmax(np.append(changes < threshold, True)))
        return min(first_small_change + 1, tmax)

    earliest, latest = stop_for(eps + _COST_CHANGE_ERROR), stop_for(eps - _COST_CHANGE_ERROR)
    return range(max(earliest - 1, 1), latest + 2)
