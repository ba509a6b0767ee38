import random

import graphs
from gradescope_utils.autograder_utils.decorators import weight


def graph():
    chance = random.Random(0)
    return {node: chance.sample(range(5000), 5) for node in range(5000)}


@weight(1)
def test_degree():
    edges = graph()
    for node in range(300):
        assert graphs.degree(edges, node) == 5
