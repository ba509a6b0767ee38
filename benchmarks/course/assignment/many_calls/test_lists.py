import itertools
import random

import lists
from gradescope_utils.autograder_utils.decorators import weight


@weight(1)
def test_many_lists():
    chance = random.Random(0)
    for _ in range(20_000):
        numbers = chance.choices(range(100), k=5)
        assert lists.running_totals(numbers) == list(itertools.accumulate(numbers))
