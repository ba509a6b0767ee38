"""Exercise 1's answers, which the student's copy of its checks must not give away."""

import numpy as np

from autograder.checks import expect_value, mistake, notebook

HAND_DESIGN, HAND_Y = np.c_[np.ones(3), [0.0, 1, 2]], np.array([1.0, 3, 2])
HAND_THETA = np.linalg.solve(HAND_DESIGN.T @ HAND_DESIGN, HAND_DESIGN.T @ HAND_Y)
# Each variable that the notebook asks for, and its right value.
BY_HAND = {
    "X_ex1": HAND_DESIGN,
    "XtX": HAND_DESIGN.T @ HAND_DESIGN,
    "Xty": HAND_DESIGN.T @ HAND_Y,
    "theta_hand": HAND_THETA,
    "residual": HAND_DESIGN @ HAND_THETA - HAND_Y,
}


@mistake("residual", "The sign is flipped: take prediction minus y.", name="flipped")
def residual_flipped():
    return HAND_Y - HAND_DESIGN @ HAND_THETA


@mistake("theta_hand", "The intercept comes first.", name="swapped")
def intercept_last():
    return HAND_THETA[::-1]


@mistake("X_ex1", "The column of ones comes first.")
def ones_on_the_right():
    return HAND_DESIGN[:, ::-1]


def expect_by_hand(name):
    value, expected = notebook()[name], BY_HAND[name]
    if isinstance(value, np.ndarray) and value.shape == (*expected.shape, 1):
        value = value[..., 0]  # A vector is a column on paper, so that shape is accepted too.
    expect_value(name, value, expected, reveal=False)
