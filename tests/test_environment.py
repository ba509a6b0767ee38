"""One Python and one version of each package for a zip: choosing, pinning, making and keeping them.

Most tests install small packages of their own from a folder, with uv kept offline.
"""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.build import lock, resolver, syntax
from autograder.grading import environment
from autograder.grading.installer import pythons, store, system, venvs
from autograder.model.bundle import open_zip
from autograder.model.errors import UserError
from autograder.model.versions import Wanted, dotted

from support import PROJECT, Course, edit, linux_only, make_zip, unzip, write

OURS = dotted(sys.version_info[:3])
SOLUTION = "def f():\n    # BEGIN SOLUTION\n    return 1\n    # END SOLUTION\n"
SYSCONFIG = """# system configuration generated and used by the sysconfig module
build_time_vars = {"CC": "cc"}
"""
TEST = "@weight(1)\ndef test_f(): assert student.f() == 1"


def wheel(folder, name, version, metadata=""):
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    return make_zip(folder / f"{name}-{version}-py3-none-any.whl", files)


def sdist(folder, name, before_building=""):
    """A release without a wheel, whose build needs no other package."""
    source = folder.parent / f"{name}-1.0"
    backend = f"""
        import os, shutil, time
        def build_wheel(folder, *_, **__):
            {before_building}
            return os.path.basename(shutil.copy("{name}-1.0-py3-none-any.whl", folder))
    """
    project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    description = f"Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n"
    write(source, {"backend.py": backend, "pyproject.toml": project, "PKG-INFO": description})
    wheel(source, name, "1.0")
    with tarfile.open(folder / f"{source.name}.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    return Path(archive.name)


def output_of(python, code):
    return subprocess.check_output([python, "-I", "-c", code], text=True).strip()


def members(autograder):
    with zipfile.ZipFile(autograder) as archive:
        return json.loads(archive.read("bundle.json")), archive.read("requirements.txt").decode()


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    return tmp_path / "wheels"


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Lists a release in an index that uv tries first, so it asks no other for that package."""
    monkeypatch.setenv("UV_INDEX", (tmp_path / "index").as_uri())

    def add(release):
        page = tmp_path / "index" / release.name.partition("-")[0].replace("_", "-") / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        with page.open("a") as file:
            file.write(f'<a href="{release.as_uri()}">{release.name}</a>\n')

    return add


@pytest.fixture
def offline(wheels, tmp_path, monkeypatch):
    """An empty store, and no packages but those in the folder, which starts with tiny 1.0."""
    monkeypatch.setenv(store.VARIABLE, str(tmp_path / "store"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(wheels))
    monkeypatch.setenv("UV_OFFLINE", "1")
    wheel(wheels, "tiny", "1.0")
    return wheels


def provide(*packages, version=OURS):
    """The interpreter, and all that was said."""
    said = []
    python = environment.with_packages(version, packages or ["tiny==1.0"], said.append)
    return python, "\n".join(said)


def start_providing(*packages, **options):
    code = "import sys; from autograder.grading.environment import with_packages\n"
    code += "print(with_packages(sys.argv[1], sys.argv[2:], print))"
    command = [sys.executable, "-u", "-c", code, OURS, *packages]
    return subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True, **options)


# Making and keeping environments


def test_an_environment_has_the_python_and_the_packages_and_nothing_else(offline):
    wheel(offline, "tiny", "2.0")
    python, said = provide("tiny==1.0")
    assert f"Making an environment with Python {OURS}" in said
    code = "import platform, tiny; print(platform.python_version(), tiny.VERSION)"
    assert output_of(python, code) == f"{OURS} 1.0"
    (site,) = python.parents[1].glob("lib/*/site-packages")
    assert [path.name for path in site.glob("*-info")] == ["tiny-1.0.dist-info"]
    code = "from importlib.util import find_spec as f; print(f('pip'), f('autograder'), f('uv'))"
    assert output_of(python, code) == "None None None"
    assert output_of(provide("tiny==2.0")[0], "import tiny; print(tiny.VERSION)") == "2.0"
    assert list(provide("tiny==2.0", "tiny")[0].parents[1].glob("lib/*/*/__pycache__/tiny.*.pyc"))


def test_a_second_use_starts_no_process_and_imports_no_installer(offline):
    python, _ = provide()
    code = f"""if True:
        import sys
        from autograder.grading.environment import with_packages
        print(with_packages({OURS!r}, ["tiny==1.0"], print))
        print(sorted({{"subprocess", "uv", "packaging"}} & set(sys.modules)))
    """
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=PROJECT, text=True)
    assert printed == f"{python}\n[]\n"


@pytest.mark.parametrize("umask", [0o000, 0o077])
def test_others_can_read_an_environment_but_write_nothing(offline, umask):
    assert start_providing("tiny==1.0", umask=umask).wait() == 0
    paths = [path for path in (store.root(), *store.root().rglob("*")) if not path.is_symlink()]
    assert [path for path in paths if path.stat().st_mode & 0o022] == []
    closed = [path for path in paths if not path.stat().st_mode & 0o004]
    assert {path.parent.name for path in closed if path.name != "ready"} <= {"locks", "choices"}


def test_a_store_that_others_can_write_is_refused(offline):
    python, _ = provide()
    store.root().chmod(0o777)
    with pytest.raises(UserError, match="other users can write to"):
        provide()
    store.root().chmod(0o755)
    assert provide() == (python, "")


def test_processes_that_start_together_make_it_once(offline):
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda _: start_providing("tiny==1.0").communicate()[0], range(3)))
    assert sum("Making" in output for output in outputs) == 1
    assert {output.splitlines()[-1] for output in outputs} == {str(provide()[0])}


def test_a_killed_installation_is_never_used(offline, tmp_path):
    started, go_on = tmp_path / "started", tmp_path / "go-on"
    wait = f"open('{started}', 'w').close(); os.path.exists('{go_on}') or time.sleep(60)"
    sdist(offline, "slow", wait)
    with start_providing("slow==1.0", start_new_session=True) as process:
        while not started.exists():
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert list(store.root().glob("venvs/*/bin/python"))
    go_on.touch()
    python, said = provide("slow==1.0")
    assert "Making" in said
    assert output_of(python, "import slow; print(slow.VERSION)") == "1.0"


def test_a_failed_installation_gives_uvs_reason_and_leaves_nothing(offline):
    with pytest.raises(UserError, match=r"(?s)cannot install the packages.*tiny==3") as refusal:
        provide("tiny==3.0")
    assert not isinstance(refusal.value, venvs.BuildFailure)
    sdist(offline, "broken", "raise SystemExit('no compiler')")
    with pytest.raises(venvs.BuildFailure, match="no compiler"):
        provide("broken==1.0")
    assert list(store.root().glob("venvs/*")) == []


def test_only_long_unused_environments_are_cleared(offline):
    for version in ("2.0", "3.0"):
        wheel(offline, "tiny", version)
    unused, used = provide("tiny==1.0")[0], provide("tiny==2.0")[0]
    foreign = write(store.root() / "venvs/mine", {"notes.txt": "keep"})
    for python in (unused, used):
        os.utime(python.parents[1] / store.READY, (0, 0))
    provide("tiny==2.0")
    provide("tiny==3.0")
    assert (unused.exists(), used.exists(), foreign.exists()) == (False, True, True)
    assert "Making" in provide("tiny==1.0")[1]


@linux_only
def test_system_packages_are_checked():
    system.check(["bash"], "a")
    if shutil.which("dpkg"):
        system.check(["libc6=2.0", "base-files"], "a")
    with pytest.raises(UserError, match="a requires the system package absent-tool"):
        system.check(["bash", "absent-tool"], "a")


# Choosing the Python


@pytest.mark.parametrize(
    ("wanted", "found", "downloadable", "chosen"),
    [
        ("3.13.2", "3.13.1 3.13.2 3.13.9", "3.13.2", "3.13.2"),
        ("3.13.2", "3.13.9", "3.13.2", "3.13.2"),
        ("3.13.2", "3.13.1 3.14.0", "3.13.9", "3.13.1"),
        ("3.13.2", "3.12.0", "3.13.9", "3.13.9"),
        ("3.13.2", "3.10.0 3.12.0 3.15.0", "", "3.12.0"),
        ("3.13.2", "3.12.0 3.14.0", "", "3.14.0"),
        ("3.13", "3.13.1 3.13.4 3.14.0", "3.13.9", "3.13.4"),
        (">=3.13", "3.12.0 3.15.0", "3.13.9", "3.15.0"),
        (">=3.13", "3.13.0 3.14.0", "", "3.13.0"),
        (">=3.13", "3.12.0", "3.13.9", "3.13.9"),
        (">=3.13", "3.10.0", "", "3.10.0"),
    ],
)
def test_the_order_of_choice(monkeypatch, wanted, found, downloadable, chosen):
    have = [Wanted.parse(text).version for text in found.split()]

    def download(version, say):
        offered = [Wanted.parse(text).version for text in downloadable.split()]
        matching = list(filter(Wanted(version).admits, offered))
        have.extend(matching)
        return bool(matching)

    monkeypatch.setattr(pythons, "download", download)
    monkeypatch.setattr(pythons, "installed", lambda: [pythons.Python(v, Path("/")) for v in have])
    assert str(pythons.choose(Wanted.parse(wanted), print)[0]) == chosen


def test_among_equal_versions_one_that_others_can_run_is_chosen(monkeypatch, tmp_path):
    tmp_path.chmod(0o700)
    private, public = (pythons.Python((3, 13, 0), path) for path in (tmp_path, Path("/")))
    monkeypatch.setattr(pythons, "installed", lambda: [private, public])
    assert pythons.choose(Wanted.parse("3.13.0"), print) == [public]
    monkeypatch.setattr(
        pythons, "installed", lambda: [private, pythons.Python((3, 13, 1), Path("/"))]
    )
    assert pythons.choose(Wanted.parse("3.13.0"), print) == [private]


def test_a_substitute_is_named_on_every_use(offline):
    python, said = provide(version="3.99.0")
    actual = output_of(python, "import platform; print(platform.python_version())")
    note = f"Python 3.99.0 can be neither found nor downloaded, so Python {actual} is used."
    assert note in said
    assert provide(version="3.99.0") == (python, note)


def test_a_substitute_never_gets_other_versions_of_the_packages(offline):
    wheel(offline, "tiny", "2.0", "Requires-Python: >=3.99\n")
    with pytest.raises(UserError, match=r"install Python 3\.99\.0"):
        provide("tiny==2.0", version="3.99.0")
    wheel(offline, "later", "1.0", 'Requires-Dist: tiny==1.0; python_version < "3.99"\n')
    assert "also need tiny 1.0" in provide("later==1.0", version="3.99.0")[1]


@pytest.fixture
def downloads(offline, tmp_path, monkeypatch):
    """A mock of uv's list of downloads. It offers only Python 3.99.0, in the file that this is."""
    entry = {"name": "cpython", "major": 3, "minor": 99, "patch": 0, "prerelease": ""}
    entry |= {"arch": {"family": os.uname().machine, "variant": None}, "os": "linux", "libc": "gnu"}
    entry |= {"url": (tmp_path / "python.tar.gz").as_uri(), "sha256": None, "variant": None}
    write(tmp_path, {"downloads.json": json.dumps({"mock": entry})})
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS_JSON_URL", str(tmp_path / "downloads.json"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "manual")
    return tmp_path / "python.tar.gz"


@linux_only
def test_a_failed_download_is_reported_and_the_nearest_is_used(downloads):
    said = provide(version="3.99.0")[1]
    assert re.search(r"(?s)Downloading Python 3\.99\.0.*The download failed.*is used", said)


@linux_only
def test_a_download_goes_into_the_store_where_others_can_read_it(downloads, tmp_path):
    files = {
        "bin/python3.99": f'#!/bin/sh\nexec "{os.path.realpath(sys.executable)}" "$@"\n',
        "lib/python3.99/_sysconfigdata__linux_.py": SYSCONFIG,
    }
    (write(tmp_path / "python", files) / "bin/python3.99").chmod(0o700)
    with tarfile.open(downloads, "w:gz") as archive:
        archive.add(tmp_path / "python", "python")
    assert pythons.download((3, 99, 0), print)
    (program,) = store.root().glob("pythons/cpython-3.99.0-*/bin/python3.99")
    assert program.stat().st_mode & 0o777 == 0o755
    assert program in [python.path for python in pythons.installed()]


def test_pyenvs_versions_are_found(offline, tmp_path, monkeypatch):
    script = f'#!/bin/sh\nexec "{os.path.realpath(sys.executable)}" "$@"\n'
    program = write(tmp_path / f"pyenv/versions/{OURS}", {"bin/python3": script}) / "bin/python3"
    program.chmod(0o755)
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    assert program.resolve() in [python.path for python in pythons.installed()]
    assert OURS in store.python_names()


# Reading what the code imports


@pytest.mark.parametrize(
    ("code", "required", "optional"),
    [
        ("import os, yaml; import a.b as c", "yaml a.b", ""),
        ("def f():\n    from a.b import c", "a.b", "a.b.c"),
        ("from . import a\n'''\nimport b\n'''  # import c", "", ""),
        ("try:\n    import a\nexcept ImportError:\n    pass", "", "a"),
        ("try:\n    import a\nexcept KeyError:\n    pass", "a", ""),
        ("if TYPE_CHECKING:\n    import a\nif x:\n    import b", "b", "a"),
        ("frame = library('pandas').DataFrame()", "", "pandas"),
        ("%matplotlib inline\n!pip install a \\\n  b\nimport c\nc.f?", "c", ""),
        ("%time import a\n%timeit -n 3 import b\nx = !ls", "a b", ""),
        ("%%time\nimport a", "a", ""),
        ("%%bash\nimport a", "", ""),
        ("%pylab inline", "numpy matplotlib", ""),
        ("for x in y:\n    %cd there\nz = (1\n     % 2)\nimport a", "a", ""),
    ],
)
def test_imports_are_found(code, required, optional):
    expected = dict.fromkeys(required.split(), True) | dict.fromkeys(optional.split(), False)
    assert syntax.usages({"f": [code]})["f"]["imports"] == expected


STATEMENTS = ["import a", "x = 7 % 2", "y = (7\n% 2)", "s = '''\n%magic\n!ls\n'''", "x != y"]
MAGICS = ["%cd it's", "!echo (", "z = %pwd", "a, b = !ls", "len?", "?len", "!pip \\\n install"]


@given(st.lists(st.sampled_from(STATEMENTS + MAGICS)))
def test_magics_never_hide_or_change_a_cells_python(parts):
    kept = [node for node in syntax.parse_cell("\n".join(parts)).body if type(node) is not ast.Pass]
    expected = ast.parse("\n".join(part for part in parts if part in STATEMENTS)).body
    assert list(map(ast.dump, kept)) == list(map(ast.dump, expected))


@given(st.text("%!?\\\n (='time-n1\0"))
def test_any_cell_can_be_read(cell):
    assert isinstance(syntax.parse_cell(cell), ast.Module)


# Pinning


@given(
    st.lists(st.sampled_from(["a", "b[c]>=1,<2", 'd; python_version < "3.11"', "e==1+cpu"])),
    st.dictionaries(st.sampled_from(["a", "b-c", "d2"]), st.sampled_from(["1", "2.0+cpu", "1!2"])),
)
def test_a_lock_reads_back_as_it_was_written(needs, pins):
    written = lock.Lock(Wanted((3, 13, 1)), needs, pins)
    assert lock.parse(written.text()) == written


@given(st.lists(st.sampled_from(["# format: 2", "# python: 3.13", "# python: x", "a==1", "a", ""])))
def test_a_damaged_lock_is_refused_and_never_half_read(lines):
    try:
        read = lock.parse("\n".join(lines))
    except ValueError:
        assert {"a", "# python: x"} & {*lines} or not {"# format: 2", "# python: 3.13"} <= {*lines}
    else:
        assert "a" not in lines
        assert read.pins == ({"a": "1"} if "a==1" in lines else {})


def test_torch_is_pinned_to_its_cpu_build_unless_another_is_named(offline):
    python = pythons.choose(Wanted.parse(OURS), print)[0]
    wheel(offline, "trainer", "1.0", "Requires-Dist: torch\n")
    wheel(offline, "torch", "2.0+cpu")
    assert resolver.resolve(["trainer"], python, {}) == {"torch": "2.0+cpu", "trainer": "1.0"}
    wheel(offline, "torch", "2.0+cu128")
    assert resolver.resolve(["torch==2.0+cu128"], python, {}) == {"torch": "2.0+cu128"}
    assert resolver.resolve(["torch"], python, {}) == {"torch": "2.0+cpu"}


def test_only_what_is_used_is_carried_and_student_code_can_import_nothing_else(course):
    manifest, pins = members(course.add(SOLUTION, TEST).build())
    assert not re.search("numpy|matplotlib|pillow|pypdfium2|ipython", pins)
    assert manifest["preload"] == manifest["packages"] == []
    assert course.grade("import json\ndef f(): return 1").full_marks
    for module in ("numpy", "yaml", "pip"):  # gradepack's own Python has the first two.
        results = course.grade(f"def f():\n    import {module}\n    return 1")
        assert results["score"] == 0
        assert module in results.text


def test_libraries_need_no_declaration_wherever_they_are_imported(course):
    tests = f"from autograder.checks import read_pdf\nimport numpy\n{TEST}"
    course.add(SOLUTION, tests, 'supplied = ["plots.py"]')
    write(course.root, {"assignment/a/plots.py": ""})
    manifest, pins = members(course.build())
    carried = re.findall("^(numpy|matplotlib|pillow|pypdfium2)==", pins, re.MULTILINE)
    assert carried == ["numpy", "pillow", "pypdfium2"]
    assert (manifest["preload"], manifest["packages"]) == ([], ["numpy"])
    write(course.root, {"assignment/a/plots.py": "from matplotlib.figure import Figure"})
    manifest, _ = members(course.build())
    assert manifest["preload"] == ["numpy", "matplotlib.pyplot"]
    assert manifest["packages"] == ["numpy", "matplotlib"]


def test_the_dotted_modules_that_the_solution_imports_are_preloaded(course):
    imports = "from numpy import linalg, array\nimport numpy.fft\n"
    manifest, _ = members(course.add(imports + SOLUTION, TEST).build())
    assert manifest["preload"] == ["numpy", "numpy.fft", "numpy.linalg"]


def test_a_requirement_without_a_wheel_serves_the_solution_and_the_handout(course, wheels, publish):
    publish(sdist(wheels, "gradepack_sample"))
    settings = 'requirements = ["gradepack-sample"]\n[documents]\n"h.md" = "templates/h.md"'
    course.add(f"import gradepack_sample as sample\n{SOLUTION}", TEST, settings)
    facts = "def facts(solution, data, values):\n"
    facts += "    return {'shown': lambda text: text + solution('student').sample.VERSION}"
    templates = {"facts.py": facts, "h.md": "{{ shown('version ') }}"}
    write(course.root / "assignment/a/templates", templates)
    _, pins = members(course.build())
    assert "gradepack-sample==1.0\n" in pins
    assert (course.root / "dist/a/h.md").read_text() == "version 1.0"
    assert not re.search(
        "/|jinja", pins + (course.root / "assignment/a/requirements.lock").read_text()
    )


def test_the_lock_gives_the_same_zip_without_a_network(
    course, wheels, publish, tmp_path, monkeypatch
):
    publish(wheel(wheels, "gradepack_locked", "1.0"))
    first = course.add(SOLUTION, TEST, 'requirements = ["gradepack-locked"]').build().read_bytes()
    publish(wheel(wheels, "gradepack_locked", "2.0"))
    shutil.rmtree(course.root / "dist")
    with monkeypatch.context() as patch:
        patch.setenv("UV_OFFLINE", "1")
        for name in ("XDG_CACHE_HOME", "UV_CACHE_DIR"):
            patch.setenv(name, str(tmp_path / name))
        assert course.build().read_bytes() == first
    (course.root / "assignment/a/requirements.lock").unlink()
    assert "gradepack-locked==2.0" in members(course.build())[1]


def test_a_machine_without_the_locks_python_leaves_the_lock_alone(course):
    course.add(SOLUTION, TEST, 'python = ">=3.10"').build()
    path = course.root / "assignment/a/requirements.lock"
    path.write_text(text := re.sub("python: .*", "python: 3.99.0", path.read_text()))
    output = course.run("build")
    assert f"graded on Python {members(course.build())[0]['python']}" in output
    assert path.read_text() == text


def test_a_lock_of_format_1_keeps_its_versions_and_its_python(course):
    course.add(SOLUTION, TEST, 'requirements = ["mdurl", "iniconfig>=2"]')
    text = "# Pinned for Python 3.10 from: iniconfig>=2 mdurl\niniconfig==2.0.0\nmdurl==0.1.1\n"
    path = write(course.root / "assignment/a", {"requirements.lock": text}) / "requirements.lock"
    manifest, pins = members(course.build())
    assert {"iniconfig==2.0.0", "mdurl==0.1.1"} < set(pins.split())
    assert manifest["python"] == str(pythons.choose(Wanted((3, 10)), print)[0])
    assert path.read_text() == text

    edit(course.root / "assignment/a/assignment.toml", "title", 'python = ">=3.11"\ntitle')
    assert {"iniconfig==2.0.0", "mdurl==0.1.1"} < set(members(course.build())[1].split())


def test_a_zip_of_format_1_gets_python_3_10_and_its_own_requirements(tmp_path):
    manifest = {"format": 1, "name": "a", "modules": [], "preload": [], "packages": []}
    files = {"bundle.json": json.dumps(manifest | {"files": {}, "checks": []})}
    bundle = open_zip(make_zip(tmp_path / "a.zip", files | {"requirements.txt": "six==1.17.0\n"}))
    assert (bundle.format, bundle.python, bundle.pins) == (1, "3.10", ["six==1.17.0"])
    files = {"bundle.json": json.dumps(manifest | {"format": 3})}
    with pytest.raises(UserError, match="format 3; update gradepack"):
        open_zip(make_zip(tmp_path / "b.zip", files))


def test_source_is_read_by_the_zips_python(course):
    minors = {python.minor for python in pythons.installed()}
    if not ((3, 10) in minors and max(minors) >= (3, 13)):
        pytest.skip("needs Python 3.10, and 3.13 or newer")
    newer = 'TEXT = f"{"nested"}"\n'
    tests = f'{newer}@visibility("hidden")\n{TEST}'
    assert course.add(newer + SOLUTION, tests).build().exists()
    course.add(newer + SOLUTION, tests, 'python = "3.10"')
    assert re.search(r"student\.py, line 1: .*Python 3\.10", course.run("build", ok=False))


# setup.sh


@pytest.fixture(scope="module")
def small_autograder(tmp_path_factory):
    return Course(tmp_path_factory.mktemp("setup") / "course").add(SOLUTION, TEST).build()


@pytest.mark.parametrize(
    ("statuses", "steps", "succeeds"),
    [
        ({}, "update ca-certificates venv pip installer compileall prove", True),
        ({"update": 1}, "update", False),
        ({"pip": 1}, "update ca-certificates venv pip", False),
        ({"installer": 1}, "update ca-certificates venv pip installer", False),
        ({"prove": 1}, "update ca-certificates venv pip installer compileall prove", False),
        (
            {"installer": 3},
            "update ca-certificates venv pip installer build-essential installer",
            False,
        ),
    ],
)
def test_setup_stops_at_the_first_error(small_autograder, tmp_path, statuses, steps, succeeds):
    """Its programs are stand-ins here, which log which step they were called for."""
    unzip(small_autograder, tmp_path / "source")
    names = ["update", "ca-certificates", "build-essential", "pip", "compileall", "prove"]
    cases = [(f"*[\\ -]{name}\\ *", name) for name in names]
    cases += [("*grading.installer*", "installer")]
    stand_in = '#!/bin/sh\ncase " $* " in\n'
    for pattern, name in cases:
        stand_in += f"{pattern}) echo {name} >>{tmp_path}/log; exit {statuses.get(name, 0)};;\n"
    stand_in += f'*) echo venv >>{tmp_path}/log; mkdir "$3/bin"; cp "$0" "$3/bin/python";;\nesac'
    for name in ("bin/apt-get", "bin/python3", "bin/python"):
        (write(tmp_path, {name: stand_in}) / name).chmod(0o755)
    (tmp_path / "venv").symlink_to(tmp_path)
    env = {"AUTOGRADER_ROOT": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    status = subprocess.call(["bash", tmp_path / "source/setup.sh"], env=env)
    assert ((tmp_path / "log").read_text().split(), status == 0) == (steps.split(), succeeds)


def test_setup_makes_the_environment_that_local_grading_uses(small_autograder, tmp_path):
    source = unzip(small_autograder, tmp_path / "source")
    command = [sys.executable, "-m", "autograder.grading.installer", tmp_path]
    subprocess.run(command, cwd=source, check=True)
    python = environment.provide(open_zip(small_autograder), print)
    assert (tmp_path / "venv").readlink() == python.parents[1]
