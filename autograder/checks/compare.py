from autograder.values.comparing import Comparison

difference = Comparison().difference
