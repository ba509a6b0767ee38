"""A new worker starts with its set-up, and with nothing else that earlier tests did."""


def test_no_test_finds_what_an_earlier_one_wrote(course):
    code = """
    import os, tempfile
    def f(change):
        found = sorted(os.listdir()), os.listdir(tempfile.gettempdir()), os.path.getsize(__file__)
        exec(change)
        return found
    """
    tests = """
    CHANGES = ["os.makedirs('a/b'); open('a/b/c', 'w')", "tempfile.mkstemp()", "os.mkdir('x', 0)"]
    CHANGES += ["print(file=open(__file__, 'a'), flush=True)", "os.remove(__file__)", "pass"]
    seen = []
    @weight(1)
    @pytest.mark.parametrize("change", CHANGES * 3)
    def test_a(change):
        seen.append(student.f(change))
        assert seen[-1] == (["student.py"], [], seen[0][2])
    """
    assert course.add(code, tests).grade(code).full_marks


def test_a_new_worker_gets_the_large_values_that_its_set_up_shared(course):
    code = """
    import os
    class Store:
        def __init__(self): self.rows = list(range(1000))
        def all(self): return self.rows
        def size(self, rows): return len(rows) or os._exit(3)
    """
    tests = """
    OURS = list(range(2000))
    @pytest.fixture(scope="module")
    def store():
        made = student.Store()
        assert (made.size(OURS), made.size(OURS), len(made.all())) == (2000, 2000, 1000)
        return made
    @weight(1)
    @pytest.mark.parametrize("rows", [[1] * 500, [], [1] * 500], ids="abc")
    def test_a(store, rows):
        assert store.size(OURS) + len(store.all()) + store.size(rows) + store.size(rows) == 4000
    """
    results = course.add(code, tests).grade(code)
    assert [test["score"] for test in results["tests"]] == [1, 0, 1]
