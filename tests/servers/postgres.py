"""PostgreSQL, which asks for a password."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.servers import programs
from tests.servers.process import Server, free_ports

PASSWORD = "postgres-s3cret"


class Postgres(Server):
    """It won't run as root, and no other user can enter root's test folders, so it makes a folder of its own."""

    ready_text = "ready to accept connections"

    def __init__(self):
        binaries = programs.postgres_folder()
        folder = Path(tempfile.mkdtemp(prefix="waterspout-postgres-"))
        options = {"cwd": folder, "env": os.environ | {"LC_ALL": "C"}}
        if os.geteuid() == 0:
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        (folder / "password").write_text(PASSWORD)
        create = ["-D", "data", "-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8", "--no-sync"]
        subprocess.run([binaries / "initdb", *create], check=True, capture_output=True, **options)
        (port,) = free_ports(1)
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/postgres"
        # Tests kill the server and never the machine, so the page cache keeps every write.
        flags = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "fsync=off"]
        super().__init__(folder, [binaries / "postgres", *flags], **options)

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def kill(self):
        """An immediate shutdown: a crash like `kill -9`, but one that takes the server's children along."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
