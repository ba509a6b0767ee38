def running_totals(numbers):
    # BEGIN SOLUTION
    return [sum(numbers[: end + 1]) for end in range(len(numbers))]
    # END SOLUTION
