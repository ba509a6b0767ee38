"""What the rubric learns by reading the student's code, without running it."""

import ast
import contextlib

from autograder import checks

CODE_FILES = ("run_regression.py", "LinearRegression.py")


def loops_in(functions, skip=()):
    """The loops in these functions and in what they call.

    A missing function has lost its own points already, so this fails only if all are missing.
    """
    loops, faults = [], []
    for function in functions:
        try:
            loops += checks.loops(function, skip)
        except checks.Fault as fault:
            faults.append(fault)
    if len(faults) == len(functions):
        raise faults[0]
    return loops


def extra_inner_loops(loops):
    """The loops that are nested three deep, or that share their outer loop with another."""
    inner_loops = [loop for loop in loops if loop.inside]
    outer_loops = [loop.inside for loop in inner_loops]
    return [
        loop for loop in inner_loops if loop.inside.inside or outer_loops.count(loop.inside) > 1
    ]


def float_literals():
    """Every float that is written in the code, from the smallest up."""
    literals = set()
    for file in CODE_FILES:
        with contextlib.suppress(checks.Fault):
            for node in ast.walk(checks.syntax_tree(file)):
                if isinstance(node, ast.Constant) and type(node.value) is float:
                    literals.add(node.value)
    return sorted(literals)
