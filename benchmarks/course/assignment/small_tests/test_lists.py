import lists
import pytest
from gradescope_utils.autograder_utils.decorators import weight


@weight(1)
@pytest.mark.parametrize("first", range(200))
def test_a_list(first):
    assert lists.running_totals([first, 1, 2]) == [first, first + 1, first + 3]
