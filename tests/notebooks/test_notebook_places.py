"""Work is judged where it was done, and each check gets its own copy of the state."""

import ctypes.util
import json
import random
import re

import pytest

from autograder.grading.environment import provide
from autograder.grading.grader import Grader
from autograder.grading.parents import Parents
from autograder.model.bundle import open_zip
from autograder.proxy.notebooks.cells import Cell, Given, NotebookLayout

from notebook_support import Built, add_master, answer, cell, failed, notebook_bytes
from support import grade, linux_only, write

MASTER = [
    "import os\nrows = [3, 1, 2]",
    "md: ## Question 1\nSet `total`.",
    answer("total = sum(rows)", "total = None"),
    "# CHECK: first\nassert total == 6",
    "# CHECK: first, hidden\n# visibility: after_published\ntotal",
    "md: ## Question 2\nWrite `least`.",
    answer("def least(values):\n    return min(values)"),
    "# CHECK: least\nassert least(rows) == 1",
    "# CHECK: rows\nleast([5])\nassert rows == [3, 1, 2] and not os.path.exists('mark')",
    "md: ## Question 3\nSet `total` again.",
    answer("total = len(rows) * 10", "total = 0"),
    "# CHECK: third\nassert total == 30",
]
IN_A_FILE = """
from gradescope_utils.autograder_utils.decorators import weight
from autograder.checks import notebook
least = notebook()["least"]

@weight(1)
def test_in_a_file():
    assert least([9, 8]) == 8
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    files = {"assignment/a/test_more.py": IN_A_FILE}
    return Built(tmp_path_factory.mktemp("places"), MASTER, "[limits]\nseconds = 1", files)


@pytest.fixture
def work(built):
    return built.work()


def test_a_later_experiment_costs_nothing(work):
    work.after("CHECK: first", "total = -1").append("total = min = None\nleast = max")
    assert work.grade().full_marks


def test_a_fix_further_down_counts_and_a_mistake_does_not(work):
    work.put("def least", "def least(values):\n    return values[0]")
    assert failed(work.grade()) == ["least", "test_in_a_file"]
    assert work.append("least = min").grade().full_marks


@pytest.mark.parametrize("change", ["deleted", "retyped", "copied", "moved", "split", "bare"])
def test_the_place_is_found_in_a_rearranged_notebook(work, change):
    if change == "deleted":
        work.remove("# CHECK").after("total = sum", "total = -1")
    elif change == "retyped":
        work.put("total = sum", "total = 3 + 1 + 2").remove("# CHECK")
    elif change == "copied":
        work.append("total = sum(rows)\ntotal += 1")
    elif change == "moved":
        check = work.cells.pop(work.index("CHECK: first"))
        work.cells.append(check)
    elif change == "split":
        work.put("total = sum", "total = None").after("total = None", "total = 6")
    else:
        work.cells = [each for each in work.remove("# CHECK").cells if each["cell_type"] == "code"]
    assert failed(work.without_ids().grade()) == []


def test_an_answer_at_another_questions_place_does_not_count(work):
    work.put("total = sum", "total = 30").put("len(rows) * 10", "total = 7")
    assert failed(work.grade()) == ["first", "first, hidden", "third"]


SIDE_EFFECTS = """
import random
log = open("log", "w+"); log.write("abc"); log.seek(0)
expected = random.Random(0).random()
calls = []
def least(values):
    assert not calls[2:] and open("log").read() == "abc"
    if not calls:
        assert (log.read(), random.random()) == ("abc", expected)
    calls.append(1)
    if len(values) == 3:
        open("mark", "w").close()
        open("log", "a").write("d")
    values.sort()
    return values[0]
"""


def test_no_check_sees_what_another_did(work):
    assert work.put("def least", SIDE_EFFECTS).grade().full_marks


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("while True: pass", "time limit of 1 s"),
        ("os.abort()", "crashed"),
        ("os._exit(3)", "status 3"),
    ],
)
def test_a_copy_that_ends_costs_one_check_and_no_second_run(work, code, says):
    source = f"def least(values):\n    if len(values) == 3:\n        {code}\n    return min(values)"
    clock = "import time\nstarted = time.time()"  # The later checks print when this ran.
    work.put("def least", f"{clock}\n{source}".replace("return", "print(started); return"))
    results = work.grade()
    assert (failed(results), says in results.text) == (["least"], True)
    assert ("line 5, in least" in results.text) == ("_exit" not in code)
    assert len({results.row(name)["output"].split()[4] for name in ("rows", "in_a_file")}) == 1


def test_a_pool_of_threads_works_although_a_fork_would_lack_it(work):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()
    def least(values):
        return pool.submit(min, values).result()
    """
    assert work.put("def least", source).grade().full_marks


THREAD = "import threading\nthreading.Timer(99, print).start()"


def runs_seen(results):
    """Each run of a notebook has a worker of its own, whose process id the checks print."""
    return set(re.findall(r"run (\d+)", results.text))


@pytest.mark.parametrize(("slip", "runs"), [("values + 1", 1), ("while True: pass", 2)])
def test_a_thread_costs_failing_checks_at_most_one_more_run(work, slip, runs):
    least = f"def least(values):\n    print('run', worker, flush=True)\n    {slip}"
    results = work.put("def least", f"{THREAD}\nworker = os.getpid()\n{least}").grade()
    assert failed(results) == ["least", "rows", "test_in_a_file"]
    assert 1 <= len(runs_seen(results)) <= runs


def test_a_pool_that_is_shut_down_later_is_used_at_its_question(work):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()
    def least(values):
        return pool.submit(min, values).result()
    """
    assert failed(work.put("def least", source).append("pool.shutdown()").grade()) == []


def test_a_further_run_is_not_charged(tmp_path):
    cells = [answer("def f():\n    return 1"), "# CHECK: f\nf()", "# CHECK: again\nf()"]
    work = Built(tmp_path, cells, "[limits]\nseconds = 3\ndeadline = 6").work()
    slow = ["import os, time", "time.sleep(2)", "time.sleep(1.9)", "os._exit(0)"]
    work.cells[:0] = map(cell, slow)
    assert work.grade().full_marks


def test_a_notebook_of_many_questions_runs_once(course, tmp_path):
    master = [(answer(f"def f{n}(x): return x"), f"# CHECK: q{n}\nf{n}(1)") for n in range(70)]
    work = [f"def f{n}(x): return print('run', worker) or {n % 2}" for n in range(70)]
    add_master(course, [each for pair in master for each in pair])
    write(
        tmp_path / "work", {"n.ipynb": notebook_bytes(["import os\nworker = os.getpid()", *work])}
    )
    results = grade("a", tmp_path / "work", cwd=course.root)
    assert (results["score"], len(runs_seen(results))) == (35, 1)


@linux_only
def test_snapshots_do_not_count_against_the_students_memory(work):
    fill = "big = None\nbig = bytearray(b'x') * (170 << 20)"
    for text in ("total = sum", "def least", "len(rows) * 10"):
        work.after(text, fill)
    results = work.grade()
    assert (failed(results), "did not finish" in results["output"]) == ([], False)
    assert (
        "memory limit"
        in work.put("total = sum", "total = bytearray(b'x') * (500 << 20)").grade().text
    )


@linux_only
@pytest.mark.parametrize(
    "trick",
    [
        "os.fork = None",
        "os.register_at_fork(after_in_child=lambda: os._exit(0))",
        "os.register_at_fork(before=lambda: os._exit(0))",
        "os.waitstatus_to_exitcode = lambda status: 10**9",
    ],
)
def test_code_that_breaks_forking_is_still_graded(work, trick):
    results = work.after("rows = [3", trick).put("len(rows) * 10", "total = 0").grade()
    assert (failed(results), results["extra_data"]["grader_fault"]) == (["third"], False)


def test_the_verdicts_are_the_same_with_nothing_preloaded(built, work, tmp_path):
    work.put("def least", SIDE_EFFECTS).put("len(rows) * 10", "total = 0")
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": work.cells}))
    bundle = open_zip(built.zip)
    with Parents(bundle, provide(bundle, print), fork=False) as parents:
        rows = Grader(parents, trusted=True).grade(tmp_path).rows
    assert [row.test.name for row in rows if not row.passed] == ["third"]


def test_tests_that_share_a_set_up_share_its_objects(tmp_path):
    tests = """
    import pytest
    from gradescope_utils.autograder_utils.decorators import weight
    from autograder.checks import notebook

    @pytest.fixture(scope="module")
    def box():
        return notebook()["Box"]()

    @weight(1)
    @pytest.mark.parametrize("count", [1, 2])
    def test_box(box, count):
        assert box.add() == count
    """
    box = "class Box:\n    n = 0\n    def add(self):\n        self.n += 1\n        return self.n"
    master = [answer(box), "# CHECK: own\nassert Box().add() == 1"]
    assert (
        Built(tmp_path, master, files={"assignment/a/test_box.py": tests}).work().grade().full_marks
    )


def test_generated_rearrangements_never_lose_a_cell():
    generator = random.Random(0)
    for _ in range(200):
        given = []
        for n in range(generator.randint(1, 8)):
            prose, stub = f"Question {n} asks for something.", f"def f{n}(x):\n    ..."
            given.append(Given(2 * n + 1, "markdown", f"q{n}", prose, solved=prose))
            given.append(
                Given(2 * n + 2, "code", f"c{n}", stub, solved=f"def f{n}(x):\n    return x")
            )
        kept = generator.sample(given, generator.randint(1, len(given)))
        texts = [each.solved.replace("(x)", generator.choice(["(x)", "(y)"])) for each in kept]
        cells = [
            Cell(n, each.kind, generator.choice([each.id, ""]), text)
            for n, (each, text) in enumerate(zip(kept, texts, strict=True), 1)
        ]
        extra = Cell(len(cells) + 1, "code", "", "scratch = 1")
        assert NotebookLayout(given, [*cells, extra]).found == dict(zip(kept, cells, strict=True))


@linux_only
def test_copies_work_under_each_kind_of_confinement(built, work, mode):
    work.put(
        "def least",
        SIDE_EFFECTS.replace("values.sort()", "while values == [5]: pass\n    values.sort()"),
    )
    root = mode.lay_out(built.zip, {"n.ipynb": notebook_bytes(work.cells)})
    results = mode.run(root)
    assert (failed(results), "in least" in results.text) == (["rows"], True)


def test_a_check_sees_a_database_file_as_it_was_at_its_place(tmp_path):
    count = "# CHECK: {}\n# points: 1\nassert db.execute('select count(*) from t').fetchone() == {}"
    load = "db = sqlite3.connect({!r})\ndb.executescript('create table t as select 1')"
    cells = [
        *("import sqlite3", answer("first = 1"), "# CHECK: first\n# points: 1\nfirst"),
        *(answer(load.format(":memory:")), count.format("loaded", (1,))),
        *(answer("db.executescript('delete from t')"), count.format("emptied", (0,))),
    ]
    work = Built(tmp_path, cells).work()
    assert work.put("connect", load.format("t.db")).grade().full_marks
    logged = load.format("t.db").replace("create", "pragma journal_mode=wal; create")
    assert work.put("connect", logged).grade().full_marks
    assert failed(work.put("delete", "db.commit()").grade()) == ["emptied"]


THREADS = {
    "OpenMP": """
        gomp = ctypes.CDLL("libgomp.so.1")
        def f():
            task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)
            gomp.GOMP_parallel(task, None, 2, 0)
            return 1
        f()
    """,
    "any other": """
        import _thread, queue
        asked, answered = queue.Queue(), queue.Queue()
        _thread.start_new_thread(lambda: [answered.put(n) for n in iter(asked.get, None)], ())
        def f():
            asked.put(1)
            return answered.get()
    """,
}


@linux_only
@pytest.mark.parametrize("kind", THREADS)
def test_threads_that_python_does_not_count_cost_a_notebook_nothing(tmp_path, kind):
    if kind == "OpenMP" and not ctypes.util.find_library("gomp"):
        pytest.skip("libgomp is not installed")
    cells = ["import ctypes", answer("def f(): return 1"), "# CHECK: f\n# points: 1\nf()"]
    work = Built(tmp_path, cells, "[limits]\nseconds = 2").work()
    assert work.put("def f", THREADS[kind]).grade().full_marks
