"""Comparing a function's signature with the solution's."""

import inspect

# Any annotation is enough, unless it plainly describes another type.
_PLAINLY_NOT = {
    "a number": {"str", "bool", "None", "list", "numpy.ndarray", "np.ndarray"},
    "an array": {"int", "float", "str", "bool", "None"},
}


def without_annotations(signature):
    parameters = signature.parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def required_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is each.empty]


def annotations(signature, expected_signature):
    """For each parameter and the result: its name, its annotation, and what it really is.

    The annotation is the student's text, or None. What it really is, is "a number" or "an array".
    """
    for name, parameter in signature.parameters.items():
        expected = expected_signature.parameters[name].annotation
        yield name, _text_of(parameter.annotation), _kind_of(expected)
    expected = expected_signature.return_annotation
    yield "the result", _text_of(signature.return_annotation), _kind_of(expected)


def could_describe(annotation, kind):
    return annotation.strip("'\"") not in _PLAINLY_NOT[kind]


def _text_of(annotation):
    return None if annotation is inspect.Signature.empty else annotation


def _kind_of(annotation):
    return "a number" if annotation in (int, float) else "an array"
