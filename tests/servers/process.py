"""One server process on loopback, which a test can kill and start again with its data and port."""

import socket
import subprocess
import time
from pathlib import Path

import psutil

START_SECONDS = 120


class Unavailable(Exception):
    """A server can't be had on this machine. The message says how to get it."""


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Server:
    """Use it in a `with` block. Readiness is read from its log, so it may run in another network namespace."""

    ready_text: str

    def __init__(self, folder, command, **popen_options):
        self.folder = Path(folder)
        self.command = [str(part) for part in command]
        self.popen_options = popen_options
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        log = self.folder / "server.log"
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **self.popen_options
            )
        deadline = time.monotonic() + START_SECONDS
        while self.ready_text not in (text := log.read_text(errors="replace")):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{text[-4000:]}")
            time.sleep(0.02)

    def kill(self):
        """As `kill -9`: the server gets no chance to tidy up."""
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def listening_hosts(self):
        connections = psutil.Process(self.process.pid).net_connections("inet")
        return {each.laddr.ip for each in connections if not each.raddr}
