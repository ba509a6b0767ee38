"""Finding the loops in a function and in everything of the student's that it calls."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from autograder.checks.files import syntax_tree
from autograder.model.errors import Fault
from autograder.proxy.context import current

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PRINT_CALLS = {"print", "pprint", "write", "debug", "info", "warning", "warn"}
_PLOT_CALLS = {"plot", "scatter", "annotate", "text", "axhline", "axvline", "savefig", "grid"}
_OUTPUT_CALLS = _PRINT_CALLS | _PLOT_CALLS

# This is a file of the student's, and the code in it that a global name stands for.
_Definition = tuple[str, ast.AST]
# One lookup has tried these files and names, so circular imports do not trap it.
_Tried = set[tuple[str, str]]


@dataclass(frozen=True)
class Loop:
    file: str
    line: int
    function: str
    inside: Loop | None  # It runs inside this loop, which may be in a caller.

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}, in {self.function}"


def loops(function: str, skip: Sequence[str] = ()) -> list[Loop]:
    """The loops and comprehensions that "module.function" reaches, other than through `skip`.

    Loops that only print or plot are left out, as are those over a tuple or list that is written
    out in the code.
    """
    module, _, name = function.rpartition(".")
    file = _file_of(module)
    syntax_tree(file)  # This fails the test, with the reason, if the file is missing or broken.
    if not (start := _lookup(file, name, set())):
        raise current().session.blame.undefined(module, name)
    search = _LoopSearch(_code_to_skip(skip, start))
    for definition in start:
        search.enter(*definition, enclosing_loop=None)
    return list(dict.fromkeys(search.loops))


def _file_of(module: str) -> str:
    return f"{module.replace('.', '/')}.py"


def _code_to_skip(functions: Sequence[str], start: list[_Definition]) -> set[ast.AST]:
    """The code of each "module.function", except the code that the search starts from."""
    skipped = set()
    for function in functions:
        module, _, name = function.rpartition(".")
        definitions = _lookup(_file_of(module), name, set())
        skipped |= {code for file, code in definitions if (file, code) not in start}
    return skipped


@cache  # The search tells functions apart by their nodes, so a file is parsed only once.
def _student_tree(file: str) -> ast.Module | None:
    """A file's syntax tree, or None if it is missing, broken or supplied by the assignment."""
    try:
        return None if (current().session.bundle.supplied / file).exists() else syntax_tree(file)
    except Fault:
        return None


def _top_level_statements(node: ast.AST) -> list[ast.AST]:
    """The statements outside any function or class, even those under an `if` or a `try`."""
    statements: list[ast.AST] = []
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _DEFINITIONS):
            statements.append(child)
        elif isinstance(child, ast.stmt | ast.ExceptHandler):
            statements += [child, *_top_level_statements(child)]
    return statements


def _lookup(file: str, name: str, tried: _Tried) -> list[_Definition]:
    """What a global name stands for, following imports between the student's files."""
    if not _student_tree(file):
        file = f"{file.removesuffix('.py')}/__init__.py"  # The module may be a package.
    tree = _student_tree(file)
    if not tree or (file, name) in tried:
        return []
    tried.add((file, name))
    definitions: list[_Definition] = []
    for node in _top_level_statements(tree):
        if isinstance(node, _DEFINITIONS) and node.name == name:
            definitions = [(file, node)]  # A later definition replaces an earlier one.
        elif isinstance(node, ast.Assign) and _assigns_to(node, name):
            # An alias or a lambda runs on each call. A comprehension that builds a constant runs
            # only once, on import, so it is not a loop of the functions that use the constant.
            definitions += [] if isinstance(node.value, _COMPREHENSIONS) else [(file, node.value)]
    return definitions or _lookup_in_imports(tree, file, name, tried)


def _assigns_to(assignment: ast.Assign, name: str) -> bool:
    return any(isinstance(target, ast.Name) and target.id == name for target in assignment.targets)


def _lookup_in_imports(tree: ast.AST, file: str, name: str, tried: _Tried) -> list[_Definition]:
    """What a name such as "helper" or "module.helper" stands for, if the file imports it."""
    definitions = []
    for statement in _imports(tree):
        source = _imported_from(statement, file)
        for alias in statement.names:
            bound_name = alias.asname or alias.name
            if alias.name == "*":
                path = [*source, name]
            elif name == bound_name or name.startswith(f"{bound_name}."):
                original_name = alias.name + name.removeprefix(bound_name)
                path = [*source, *original_name.split(".")]
            else:
                continue
            definitions += _lookup("/".join(path[:-1]) + ".py", path[-1], tried)
    return definitions


def _imported_from(statement: ast.Import | ast.ImportFrom, file: str) -> list[str]:
    """The parts of the module's path in `from a.b import c`. A plain `import` has none."""
    if isinstance(statement, ast.Import):
        return []
    package = file.split("/")[: -statement.level] if statement.level else []
    return package + (statement.module.split(".") if statement.module else [])


@cache  # Each name that a function uses is looked for among these.
def _imports(tree: ast.AST) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]


@cache  # This is asked for each name in the function.
def _local_names(function: ast.AST) -> set[str]:
    """A function's parameters and variables, which hide any global names that are the same."""
    return {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(function)
        if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and type(node.ctx) is ast.Store)
    }


def _dotted_name(node: ast.AST) -> str:
    """A name such as `module.helper`, or an empty string for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = _dotted_name(node.value)
        return f"{owner}.{node.attr}" if owner else ""
    return node.id if isinstance(node, ast.Name) else ""


def _name_called(node: ast.AST) -> str:
    """The "plot" of `plot(x)` or `axes.plot(x)`, or an empty string for any other expression."""
    function = getattr(node, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", "")


def _only_prints_or_plots(body: Sequence[ast.stmt]) -> bool:
    """Whether a loop's body prints or plots, and computes nothing that outlasts one turn."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    statements = [node for node in nodes if isinstance(node, ast.stmt)]
    others = [statement for statement in statements if not _is_output_call(statement)]
    return len(others) < len(statements) and all(map(_only_prepares_output, others))


def _is_output_call(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and _name_called(statement.value) in _OUTPUT_CALLS


def _only_prepares_output(statement: ast.stmt) -> bool:
    """Choosing what to show or naming a value is fine, but `total = total + x` is real work."""
    if isinstance(statement, ast.Assign):
        names_read = {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)}
        return all(
            isinstance(target, ast.Name) and target.id not in names_read
            for target in statement.targets
        )
    return isinstance(statement, ast.If | ast.For | ast.Continue)


def _is_exempt(node: ast.AST) -> bool:
    """Code that only makes output or an error's message may loop as it likes."""
    if isinstance(node, ast.Call):
        return _name_called(node) in _PRINT_CALLS
    if isinstance(node, ast.For | ast.While):
        return _only_prints_or_plots(node.body)
    return isinstance(node, ast.Raise)


def _looped_over(node: ast.AST) -> list[ast.expr]:
    """What a node loops over. A comprehension gives one expression for each of its `for`s."""
    if isinstance(node, ast.For):
        return [node.iter]
    if isinstance(node, ast.While):
        return [node.test]
    if isinstance(node, _COMPREHENSIONS):
        return [generator.iter for generator in node.generators]
    if isinstance(node, ast.Call) and _dotted_name(node.func) == "map":
        return node.args[1:2]
    return []


class _LoopSearch:
    """Walks through a function, and through each of the student's definitions that it names."""

    def __init__(self, skipped: set[ast.AST]) -> None:
        self.loops: list[Loop] = []
        self._skipped = skipped
        # A helper is searched once for each loop that calls it, since its loops nest in that one.
        self._searched: set[tuple[ast.AST, Loop | None]] = set()
        self._callers: list[ast.AST] = []  # Recursion ends because these are not entered again.

    def enter(self, file: str, code: ast.AST, enclosing_loop: Loop | None) -> None:
        if code in self._skipped or code in self._callers:
            return
        if (code, enclosing_loop) not in self._searched:
            self._searched.add((code, enclosing_loop))
            self._callers.append(code)
            self._visit(file, code, code, enclosing_loop)
            self._callers.pop()

    def _visit(
        self, file: str, function: ast.AST, node: ast.AST, enclosing_loop: Loop | None
    ) -> None:
        if _is_exempt(node):
            return
        innermost_loop = enclosing_loop
        for iterable in _looped_over(node):
            if not isinstance(iterable, ast.Tuple | ast.List):
                function_name = getattr(function, "name", "a lambda")
                line = getattr(node, "lineno", 0)
                innermost_loop = Loop(file, line, function_name, innermost_loop)
                self.loops.append(innermost_loop)
        name = _dotted_name(node)
        if name and name.partition(".")[0] not in _local_names(function):
            for definition in _lookup(file, name, set()):
                self.enter(*definition, innermost_loop)
        for child in ast.iter_child_nodes(node):
            # What a `for` loops over is worked out once, before the loop begins.
            runs_before_loop = isinstance(node, ast.For) and child is node.iter
            self._visit(
                file, function, child, enclosing_loop if runs_before_loop else innermost_loop
            )
