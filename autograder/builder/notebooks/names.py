"""Where each name in a check comes from. This runs on the zip's Python, with no packages."""

from __future__ import annotations

import ast
import builtins
import symtable
from collections.abc import Collection, Iterator, Sequence

from autograder.builder import syntax
from autograder.model.errors import UserError

Import = ast.Import | ast.ImportFrom
_ANY_NAME = "*"


def of_checks(
    code: Sequence[tuple[int, str]], checks: Sequence[tuple[int, str, str]], modules: Sequence[str]
) -> list[dict[str, list[str]]]:
    """The `imports`, `shadowed` and `globals` of each check's `CellCheck`.

    Cells and checks come with their positions, and a check with its name for errors too. The
    student writes `modules`, so the grader never imports those.
    """
    cells = [(position, syntax.parse_cell(text)) for position, text in code]
    written = syntax.usages({"": [text for _, text in code]})[""]["writes"]
    untrusted = {*modules, *written, "google"}
    found = []
    for position, source, where in checks:
        above = [tree for index, tree in cells if index < position]
        found.append(_of_check(_parse(source, where), above, untrusted))
    return found


def _parse(source: str, where: str) -> ast.Module:
    try:
        tree = ast.parse(source)
        compile(tree, where, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UserError(
            f"{where}, line {getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}, in "
            f"{syntax.version()}. A check is plain Python, with no magics"
        ) from None
    if not tree.body:
        raise UserError(f"{where}: this check has no code")
    return tree


def _of_check(
    check: ast.Module, above: Sequence[ast.Module], untrusted: Collection[str]
) -> dict[str, list[str]]:
    imports: dict[str, list[str]] = {}  # The statements that last set each name, if they import.
    own: set[str] = set()
    read_by_functions: set[str] = set()
    for statement in (statement for tree in above for statement in tree.body):
        if isinstance(statement, Import) and not _is_untrusted(statement, untrusted):
            for name, text in _single_imports(statement):
                imports.setdefault(name, []).append(text)
                own.discard(name)
        elif table := _symbols(ast.Module([statement], [])):
            own |= _set_in(table)
            read_by_functions.update(_globals_below(table))
    used = {node.id for node in ast.walk(check) if isinstance(node, ast.Name)}
    wanted = [name for name in imports if name == _ANY_NAME or name in used - own]
    table = _symbols(check)
    changed = {s.get_name() for s in table.get_symbols() if s.is_assigned()} if table else set()
    has_star = _ANY_NAME in imports
    return {
        "imports": list(dict.fromkeys(text for name in wanted for text in imports[name])),
        "shadowed": sorted(name for name in used & own if has_star or hasattr(builtins, name)),
        "globals": sorted(changed & read_by_functions & own),
    }


def _is_untrusted(statement: Import, untrusted: Collection[str]) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return bool(statement.level) or str(statement.module).partition(".")[0] in untrusted
    return any(alias.name.partition(".")[0] in untrusted for alias in statement.names)


def _single_imports(statement: Import) -> Iterator[tuple[str, str]]:
    """Each name that a statement sets, with a statement that sets only that one."""
    for alias in statement.names:
        start = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
        yield alias.asname or alias.name.partition(".")[0], f"{start}import {ast.unparse(alias)}"


def _symbols(tree: ast.Module) -> symtable.SymbolTable | None:
    try:
        return symtable.symtable(ast.unparse(tree), "", "exec")
    except SyntaxError:  # Only IPython can run it, as with an `await` outside any function.
        return None


def _set_in(table: symtable.SymbolTable) -> set[str]:
    return {
        each.get_name() for each in table.get_symbols() if each.is_assigned() or each.is_imported()
    }


def _globals_below(table: symtable.SymbolTable) -> Iterator[str]:
    for child in table.get_children():
        yield from (each.get_name() for each in child.get_symbols() if each.is_global())
        yield from _globals_below(child)
