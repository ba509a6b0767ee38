def total_of_inputs(count):
    # BEGIN SOLUTION
    return sum(int(input("Number: ")) for _ in range(count))
    # END SOLUTION


def total_of_answers(ask, count):
    # BEGIN SOLUTION
    kept = [[number] for number in range(count)]
    return sum(ask(each) for each in kept)
    # END SOLUTION
