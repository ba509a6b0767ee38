"""The helper that runs visible checks in a student's notebook. Its source becomes a cell there.

It has to work on any system, with nothing of ours installed.
"""

from typing import Any


class self_check:
    """Runs one check, says how it went, and then forgets the names that the check has set."""

    def __init__(self, title: str, hint: str = "", shows: Any = None, praise: str = "") -> None:
        self.title, self.hint, self.shows, self.praise = title, hint, shows, praise

    def __enter__(self) -> None:
        import io
        import sys

        self.frame, self.stdout, self.printed = sys._getframe(1), sys.stdout, io.StringIO()
        self.before = dict(self.frame.f_globals)
        sys.stdout = sys.stdout if self.shows is None else self.printed

    def __exit__(self, kind: Any, error: Any, trace: Any) -> bool:
        import sys

        sys.stdout, names = self.stdout, self.frame.f_globals
        problem = self.explain(error, trace) if error else ""
        shown = self.plain_text(self.printed.getvalue())
        if not error and self.shows not in (None, shown):
            problem = f"It should show:\n{self.shows}\nbut it showed:\n{shown}"
        for name in set(names) - set(self.before):
            del names[name]
        names.update(self.before)
        lines = [f"Not yet: {self.title}", *f"{problem}\n{self.hint}".strip().splitlines()]
        passed = [f"Passed: {self.title}", *self.praise.splitlines()]
        sys.stdout.write("\n    ".join(lines if problem else passed) + "\n")
        return isinstance(error, Exception)

    def explain(self, error: BaseException, trace: Any) -> str:
        import re
        import traceback

        first, *inner = traceback.extract_tb(trace)
        own = [each for each in inner if not re.search(r"\b(lib|Lib)\b", each.filename)]
        if own and own[-1].name in ("expect", "earns"):
            return str(error)
        if isinstance(error, NotImplementedError):
            return "This part is not written yet."
        said = str(error) if isinstance(error, AssertionError) else f"{error!r}"
        if own:
            return f"{said}\nin {own[-1].name}, at: {own[-1].line}"
        names = self.frame.f_globals
        used = [
            name for name in dict.fromkeys(re.findall(r"\w+", first.line or "")) if name in names
        ]
        data = [name for name in used if not hasattr(names[name], "__name__")]
        values = [f"{name} is {self.brief(names[name])}" for name in data[:4]]
        is_explained = isinstance(error, AssertionError) and said
        return "\n".join([said if is_explained else f"{said}\nat: {first.line}", *values]).strip()

    @staticmethod
    def plain_text(shown: str) -> str:
        """NumPy 2 shows np.True_ or np.float64(0.5) for what is otherwise True or 0.5."""
        import re

        scalar = r"""\bnp\.(?:(True|False)_|(?:u?int\d+|float\d+|str_)\(('.*?'|".*?"|.*?)\))"""
        lines = re.sub(scalar, r"\1\2", shown).strip().splitlines()
        return "\n".join(line.rstrip() for line in lines)

    @staticmethod
    def show(value: object) -> None:
        import sys

        sys.stdout.write("" if value is None else f"{value!r}\n")

    @classmethod
    def expect(cls, actual: object, expected: object, tolerance: float = 1e-7) -> None:
        if problem := cls.difference(cls.plain(actual), expected, tolerance, "The result"):
            raise AssertionError(problem)

    @staticmethod
    def brief(value: object) -> str:
        text = " ".join(repr(value).split())
        return text if len(text) < 300 else f"{text[:300]}..."

    @classmethod
    def plain(cls, value: Any) -> Any:
        """A value as numbers, strings, lists and dicts, which any version of a library gives."""
        value = value.toarray() if hasattr(value, "toarray") else value
        if hasattr(value, "to_dict") and hasattr(value, "axes"):  # A DataFrame or a Series.
            labels = {("index", "columns")[n]: axis for n, axis in enumerate(value.axes)}
            value = {**labels, "values": value.astype(object).values}
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, dict):
            return {repr(cls.plain(key)).strip("'"): cls.plain(value[key]) for key in value}
        if isinstance(value, (set, frozenset, type({}.keys()))):
            return sorted(map(cls.plain, value), key=repr)
        if isinstance(value, (list, tuple, range, type({}.values()))):
            return [cls.plain(item) for item in value]
        if hasattr(value, "isoformat"):  # A date must not be taken for its text.
            return f"<{value}>"
        is_finite = isinstance(value, float) and value - value == 0
        return value if is_finite or isinstance(value, (int, str, type(None))) else str(value)

    @classmethod
    def difference(cls, actual: Any, expected: Any, tolerance: float, name: str) -> str:
        """The first part that differs, or nothing."""
        keys: Any = None
        if isinstance(expected, dict) and isinstance(actual, dict):
            keys = expected if set(actual) == set(expected) else None
        elif isinstance(expected, list) and isinstance(actual, list):
            keys = range(len(expected)) if len(actual) == len(expected) else None
        if keys is not None:
            parts = ((actual[key], expected[key], tolerance, f"{name}[{key!r}]") for key in keys)
            return next(filter(None, (cls.difference(*part) for part in parts)), "")
        if isinstance(expected, float) and isinstance(actual, (int, float)):
            agrees = abs(actual - expected) <= tolerance * max(1, abs(actual), abs(expected))
        else:
            agrees = actual == expected
        return "" if agrees else f"{name} is {cls.told(actual)}; expected {cls.told(expected)}."

    @classmethod
    def told(cls, value: Any) -> str:
        """A table is named, since the student has never seen the dict that stands for it."""
        if isinstance(value, dict) and list(value) == ["index", "columns", "values"]:
            return f"a DataFrame with the columns {cls.brief(value['columns'])}"
        if isinstance(value, dict) and list(value) == ["index", "values"]:
            return f"a Series of length {len(value['index'])}"
        return cls.brief(value)
