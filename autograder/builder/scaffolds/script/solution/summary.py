"""Summary statistics."""


def median(values: list[float]) -> float:
    """Return the middle value, or the mean of the two middle values."""
    # BEGIN SOLUTION: sort a copy of the values first
    ordered = sorted(values)
    middle = len(ordered) // 2
    return (ordered[middle] + ordered[-middle - 1]) / 2
    # END SOLUTION
