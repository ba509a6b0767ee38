"""Describing what importing one of the student's modules did."""

_MOST_CHARACTERS_QUOTED = 200


def ran_the_program(effects):
    """Whether the import got as far as reading the command line, or exiting."""
    exited = bool(effects.fault) and "SystemExit" in effects.fault.cause
    return exited or "usage:" in effects.printed


def first_side_effect(effects, forbidden_calls):
    """Words such as "prints: hello" for something that the import should not do, or None."""
    details_by_verb = {
        "prints": effects.printed.strip()[:_MOST_CHARACTERS_QUOTED],
        "writes": ", ".join(effects.wrote),
        "reads": ", ".join(file for file in effects.read if file.startswith("data")),
        "calls": ", ".join(name for name in effects.called if name in forbidden_calls),
    }
    for verb, details in details_by_verb.items():
        if details:
            return f"{verb}: {details}"
    return None
