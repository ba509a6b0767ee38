"""Writing the `assignment.toml` of an imported assignment."""

from __future__ import annotations

import json
from collections.abc import Iterator

from autograder.model.config import Config, Limits

_LINE_LENGTH = 100


def as_toml(config: Config) -> str:
    """Only the settings that an import makes are written, and only if they are not the default."""
    names = ("title", "submit", "starter", "supplied", "python", "requirements", "system_packages")
    lines = [*_lines({name: getattr(config, name) for name in (*names, "in_worker")})]
    if config.imported:
        lines += ["", "# With this table, the tests are scored as their own runner scored them."]
        lines += ["[imported]", *_lines(vars(config.imported))]
    if config.seed:
        lines += ["", "[seed]", *_lines(vars(config.seed))]
    if config.manual:
        lines += ["", "[manual]", *_lines({_value(k): v for k, v in config.manual.items()})]
    usual = vars(Limits())
    if changed := {k: value for k, value in vars(config.limits).items() if value != usual[k]}:
        lines += ["", "[limits]", *_lines(changed)]
    return "".join(f"{line}\n" for line in lines)


def _lines(settings: dict[str, object]) -> Iterator[str]:
    for name, value in settings.items():
        line = f"{name} = {_value(value)}"
        if isinstance(value, list) and len(line) > _LINE_LENGTH:
            yield from (f"{name} = [", *(f"    {_value(item)}," for item in value), "]")
        elif value not in (None, []):
            yield line


def _value(value: object) -> str:
    """JSON's numbers, strings and lists are also TOML's."""
    return json.dumps(value, ensure_ascii=False)
