import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from waterspout import StateError, WaterspoutError, control
from waterspout.control.home import RunFolder


@pytest.fixture
def stopped(home):
    with RunFolder("word-count").held():
        return control.Run("word-count")


def test_help_version_and_near_commands(cli):
    assert cli("--version").stdout == f"waterspout {version('waterspout')}\n"
    assert "rebalance" in cli("help").stdout
    assert "COMPONENT=N" in cli("help", "rebalance").stdout
    assert "Did you mean 'submit'?" in cli("sumbit", code=2).stderr


def test_names_are_suggested_and_completed(cli, stopped):
    assert "Did you mean 'word-count'?" in cli("status", "wordcount", code=1).stderr
    asked = {"_WATERSPOUT_COMPLETE": "complete_bash", "COMP_WORDS": "waterspout kill wo", "COMP_CWORD": "2"}
    assert cli(env=os.environ | asked).stdout == "word-count\n"


@pytest.mark.parametrize("name", ["..", ".", "../other", "/tmp", "a/b", "", "a\n", "\U00020000" * 64])
def test_a_name_cannot_leave_the_home_folder(name, counting, home):
    with pytest.raises(WaterspoutError, match="can't name a run"):
        control.submit(counting.app, name)
    with pytest.raises(control.NoSuchRun):
        control.Run(name)
    assert not home.exists()


def test_a_folder_of_other_files_never_becomes_a_run_that_could_be_forgotten(counting, home):
    (home / "photos").mkdir(parents=True)
    (home / "photos" / "cat.jpg").touch()
    with pytest.raises(WaterspoutError, match="holds other files"):
        control.submit(counting.app, "photos", [str(counting.folder)])
    assert control.runs() == []


def test_start_explains_a_job_that_it_cannot_run(stopped):
    with pytest.raises(StateError, match="No code is stored"):
        stopped.start()
    (stopped.folder / "job").write_bytes(b"Waterspout job 1 for Python 2.7\n")
    with pytest.raises(StateError, match=r"Python 2\.7.*resumes from its checkpoint"):
        stopped.start()


@pytest.mark.parametrize(
    ("source", "expected"),
    [("def f(:", "SyntaxError"), ("1 / 0", "line 1"), ("if __name__ == '__main__': pass", "only with `python`")],
)
def test_a_file_without_a_topology_is_explained_without_our_frames(cli, source, expected):
    error = cli("run", cli.write("app.py", source), code=1).stderr
    assert expected in error
    assert "load_app" not in error


def test_flags_fall_back_on_what_the_file_passes_to_run(cli, counting):
    cli.write("app.py", counting.app.read_text() + 'topology.run(name="own", seconds=0.1, workers=1, storage="disk")')
    cli("run", "app.py", *counting.arguments)
    cli("run", "app.py", "--name", "flag", *counting.arguments)
    cli("submit", "app.py", "submitted", *counting.arguments)
    runs = [(run["name"], run["status"], run["workers"]) for run in control.runs()]
    assert runs == [("flag", "killed", 0), ("own", "killed", 0), ("submitted", "active", 1)]
    assert sorted(os.listdir(cli.folder / "disk")) == ["flag", "own", "submitted"]


def test_list_loads_nothing_heavy(stopped):
    command = [sys.executable, "-X", "importtime", "-m", "waterspout", "list"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "word-count  failed" in result.stdout
    assert "typer" in imported
    assert not imported & {"polars", "numpy", "rich", "ray", "cloudpickle", "starlette"}
