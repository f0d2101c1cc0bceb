"""Disks that fill up, or lose what was on them."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.support import WATERSPOUT, require
from waterspout import StateError, control
from waterspout.control import logs
from waterspout.core.messages import Logged
from waterspout.runtime.storage import FolderStorage

FILL_AND_MEND = """
set -e
mount -t tmpfs -o size=1m none "$WATERSPOUT_HOME"
trap 'rm -f "$WATERSPOUT_HOME/filler"; w kill c' EXIT
w submit app.py c -- "$PWD"
# The run frees a file now and then, so the filler goes on until it has stopped.
while w list | grep -q active; do cat /dev/zero >> "$WATERSPOUT_HOME/filler" 2> /dev/null || true; done
w status c --json > status.json
find "$WATERSPOUT_HOME" -name '*.draft' > drafts
rm "$WATERSPOUT_HOME/filler"
echo -n stop > limit
w start c --foreground
"""


def test_a_full_disk_is_named_as_the_cause_and_loses_nothing(cli, counting, home):
    private = ["unshare", "--mount", "--map-root-user"]
    require(
        shutil.which("unshare") and not subprocess.run([*private, "true"], capture_output=True).returncode,
        "needs a mount namespace",
    )
    home.mkdir()
    counting.allow("flow")
    script = f'w() {{ {shlex.join(WATERSPOUT)} "$@"; }}{FILL_AND_MEND}'
    stopped, totals = cli.start("-c", script, program=[*private, "bash"]).wait().stdout.splitlines()
    status = json.loads((cli.folder / "status.json").read_text())
    assert (status["status"], status["restarts"]) == ("failed", 0)
    assert "No space left on device" in status["error"]
    assert (cli.folder / "drafts").read_text() == ""
    counting.check(totals, int(stopped.split()[-1]))


@pytest.mark.parametrize("elsewhere", [False, True])
def test_checkpoints_that_are_gone_are_never_a_fresh_start(cli, counting, home, elsewhere):
    disk = cli.folder / "disk"
    run = control.submit(counting.app, "c", [str(counting.folder)], storage=str(disk) if elsewhere else None)
    run.kill()
    place = disk if elsewhere else home / "c/checkpoints"
    place.rename(cli.folder / "backup")
    for foreground in (False, True):
        with pytest.raises(StateError, match=r"deleted or replaced.*forget c"):
            run.start(foreground=foreground)
    shutil.copytree(cli.folder / "backup", place, dirs_exist_ok=True)
    run.start()
    counting.finish(run, 1500)


def test_half_a_line_in_the_log_costs_no_other_record(tmp_path):
    (tmp_path / logs.file_name(1)).write_text('{"time": 1, "lev')
    logs.LogWriter(tmp_path).write([Logged(2, "INFO", "next")])
    page = logs.read_log(FolderStorage(tmp_path), logs.LogFilter(), None, None)
    assert [record["message"] for record in page.records] == ["next"]
