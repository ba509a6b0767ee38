"""Choosing a Python for a zip, and making and keeping its environment."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from autograder.builder import locks
from autograder.grading import environment, pythons, store
from autograder.model.errors import UserError
from autograder.model.versions import Wanted

from package_support import OURS, SYSCONFIG, output_of, provide, sdist, start_providing, wheel
from support import PROJECT, linux_only, write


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


def test_a_second_use_starts_no_process(offline):
    python, _ = provide()
    code = f"""if True:
        import sys
        from autograder.grading.environment import with_packages
        sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("started"))
        print(with_packages({OURS!r}, sys.argv[1:], print))
        print("packaging" in sys.modules)
    """

    def printed(*packages):
        command = [sys.executable, "-c", code, *packages]
        return subprocess.check_output(command, cwd=PROJECT, text=True)

    assert printed("tiny==1.0") == f"{python}\nFalse\n"
    assert "started" in printed("tiny")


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
    assert not isinstance(refusal.value, environment.BuildFailure)
    sdist(offline, "broken", "raise SystemExit('no compiler')")
    with pytest.raises(environment.BuildFailure, match="no compiler"):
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
    environment.check_system_packages(["bash"], "a")
    if shutil.which("dpkg"):
        environment.check_system_packages(["libc6=2.0", "base-files"], "a")
    with pytest.raises(UserError, match="a requires the system package absent-tool"):
        environment.check_system_packages(["bash", "absent-tool"], "a")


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


# The user's own settings for uv


def test_only_uvs_settings_for_indexes_are_heeded(offline, tmp_path, monkeypatch):
    (system := tmp_path / "system/uv/wheels").mkdir(parents=True)
    wheel(system, "other", "1.0", "Requires-Dist: tiny\n")
    wheel(offline, "tiny", "2.0")
    settings = f"""
        python-preference = "only-managed"
        resolution = "lowest"
        override-dependencies = ["tiny==9"]
        find-links = [{json.dumps(str(offline))}]
        [[index]]
        url = "{offline.as_uri()}"
        [pip]
        generate-hashes = true
        emit-find-links = true
        no-deps = true
        target = "{tmp_path}/elsewhere"
    """
    flat = '[[index]]\nname = "wheels"\nurl = "wheels"\nformat = "flat"'
    write(tmp_path, {"user/uv/uv.toml": settings, "system/uv/uv.toml": flat})
    monkeypatch.delenv("UV_FIND_LINKS")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("UV_PYTHON_PREFERENCE", "only-managed")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    (python, *_) = pythons.choose(Wanted.parse(OURS), print)
    assert locks.resolve(["other"], python, {}) == {"other": "1.0", "tiny": "2.0"}
    assert output_of(provide("other==1.0")[0], "import other, tiny; print(tiny.VERSION)") == "2.0"
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    with pytest.raises(UserError, match="cannot install"):
        provide("tiny==1.0")


# Damage


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("")])
def test_a_damaged_environment_is_made_anew(offline, damage):
    python, _ = provide()
    damage(*python.parents[1].glob("lib/*/site-packages/tiny.py"))
    assert "Making" in provide()[1]
    assert output_of(python, "import tiny; print(tiny.VERSION)") == "1.0"
    assert provide() == (python, "")


def test_an_environment_with_no_list_of_its_files_is_kept_and_gets_one(offline):
    folder = provide()[0].parents[1]
    (folder / store.READY).write_text("")
    assert provide()[1] == ""
    (folder / "pyvenv.cfg").unlink()
    assert store.damaged_file(folder) == "pyvenv.cfg"


@linux_only
def test_a_download_that_is_not_needed_fails_quietly(downloads):
    said = provide(version=f"{OURS.rpartition('.')[0]}.99")[1]
    assert "is used" in said
    assert not re.search("Downloading|failed", said)
