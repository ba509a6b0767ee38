from unittest import mock

import asking
import pytest
from gradescope_utils.autograder_utils.decorators import weight

sizes = pytest.mark.parametrize("count", [2_000, 8_000])


@weight(1)
@sizes
def test_inputs(count):
    with mock.patch("builtins.input", side_effect=["1"] * count):
        assert asking.total_of_inputs(count) == count


@weight(1)
@sizes
def test_callbacks(count):
    assert asking.total_of_answers(len, count) == count
    assert asking.total_of_answers(lambda each: each[0], count) == sum(range(count))
