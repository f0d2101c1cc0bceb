"""A cluster of hosts made of namespaces, joined by a switch that has no route out.

Each host has its own network, processes and `private` folder. `shared` is the same folder on all of them, and `local`
is a different one under the same path. Nothing is added to the machine's own network.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil

from tests.servers.process import Server, Unavailable
from tests.support import WATERSPOUT, wait_for

SWITCH = "10.77.0.254"
HEAD = "10.77.0.1"
ADDRESS = f"{HEAD}:6379"
# Without these, Ray reports usage, and looks up a route to the internet to learn its own address.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled:"}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_CLONE_NEWNET = 0x40000000


class Network:
    """A network namespace, which lasts as long as this process keeps it open."""

    def __init__(self):
        script = "ip link set lo up && echo ready && exec cat"
        self._holder = subprocess.Popen(["unshare", "--net", "sh", "-c", script], stdin=-1, stdout=-1, stderr=-1)
        if self._holder.stdout.readline() != b"ready\n":
            raise Unavailable(f"network namespaces can't be made: {self._holder.stderr.read().decode().strip()}")
        self.pid = self._holder.pid
        self.prefix = ["nsenter", f"--net=/proc/{self.pid}/ns/net"]

    def ip(self, *commands):
        subprocess.run([*self.prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)

    @contextmanager
    def entered(self):
        """Puts this thread, and what it starts, inside."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self.pid}/ns/net") as other:
            assert ctypes.CDLL(None).setns(other.fileno(), _CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert ctypes.CDLL(None).setns(own.fileno(), _CLONE_NEWNET) == 0

    def attempts_to_get_out(self):
        """How often anything inside has asked for an IPv4 address that has no route here."""
        names, counts = (line.split() for line in Path(f"/proc/{self.pid}/net/snmp").read_text().splitlines()[:2])
        return int(counts[names.index("OutNoRoutes")])

    def pids(self):
        own, found = os.readlink(f"/proc/{self.pid}/ns/net"), []
        for pid in psutil.pids():
            with suppress(OSError):
                found += [pid] * (os.readlink(f"/proc/{pid}/ns/net") == own)
        return found

    def close(self):
        self._holder.communicate()


class Host(Server):
    """`start` runs its `nimbus` or `supervisor`, and `kill` is a power cut."""

    ready_text = "This command will now block"

    def __init__(self, cluster, number, arguments):
        self.address = f"10.77.0.{number}"
        self.private = cluster.root / f"private-{number}"
        self.local = self.private / "local"
        self.local.mkdir(parents=True)
        (self.private / "ray_bootstrap_config.yaml").write_text("{}")
        self.network = Network()
        self._cluster, self._port = cluster, f"port{number}"
        cluster.switch.ip(
            f"link add {self._port} type veth peer name eth0 netns {self.network.pid}",
            f"link set {self._port} master switch up",
        )
        self.network.ip(f"address add {self.address}/24 dev eth0", "link set eth0 up")
        hide = f'for one in {cluster.root}/private-*; do [ "$one" = {self.private} ] || mount -t tmpfs none $one; done'
        script = f'mount --bind {self.local} {cluster.local} && {hide} && "$@"'
        boxed = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script, "host"]
        own = {"HOME": str(self.private), "WATERSPOUT_HOME": str(self.private / "home"), "PYTHONUNBUFFERED": "1"}
        self.environment = cluster.environment | own
        command = [*self.network.prefix, *boxed, *WATERSPOUT, *arguments]
        super().__init__(self.private, command, env=self.environment, cwd="/")

    @property
    def is_up(self):
        return self.process is not None and self.process.poll() is None

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True) if self.is_up else []
        return []

    def inside(self, cwd="/"):
        """The start of a command that runs on this host."""
        (first,) = psutil.Process(self.process.pid).children()
        return ["nsenter", f"--target={first.pid}", "--net", "--pid", "--mount", "env", f"--chdir={cwd}"]

    def waterspout(self, *arguments, cwd=None, code=0, env=None):
        command = [*self.inside(cwd or self.private), *WATERSPOUT, *map(str, arguments)]
        environment = self.environment | LOOPBACK | (env or {})
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=150)
        assert result.returncode == code, result.stderr
        return result

    def signal(self, pid, name="KILL"):
        """The pid is as this host sees it."""
        subprocess.run([*self.inside(), "sh", "-c", f"kill -{name} {pid}"], check=True)

    def kill(self):
        doomed = self.processes()
        super().kill()
        wait_for(lambda: not any(_is_alive(process) for process in doomed), "the host to die")

    def plug(self, is_plugged):
        """An unplugged host keeps its link, and hears only silence."""
        self._cluster.switch.ip(f"link set {self._port} {'master switch' if is_plugged else 'nomaster'}")

    def freeze(self, is_frozen):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)


class Cluster:
    """A head without slots, and two nodes. Use it in a `with` block."""

    def __init__(self, *, tls, slots=4):
        missing = [name for name in ("unshare", "nsenter", "ip") if not shutil.which(name)]
        if missing := missing + [name for name in ("ray", "obstore", "trustme") if not find_spec(name)]:
            raise Unavailable(f"{', '.join(missing)} must be installed")
        self._undo = ExitStack()
        self.switch = Network()
        self._undo.callback(self.switch.close)
        self.switch.ip("link add switch type bridge", f"address add {SWITCH}/24 dev switch", "link set switch up")
        # It must be short, since Ray puts sockets in it.
        self.root = Path(self._undo.enter_context(tempfile.TemporaryDirectory(prefix="ws", dir="/tmp")))
        self.shared, self.local = self.root / "shared", self.root / "local"
        self.shared.mkdir()
        self.local.mkdir()
        kept = {name: value for name, value in os.environ.items() if not name.upper().startswith(("AWS_", "RAY_"))}
        kept = {name: value for name, value in kept.items() if not name.lower().endswith("_proxy")}
        self.environment = kept | QUIET | {"RAY_TMPDIR": str(self.local)} | (self._certify() if tls else {})
        supervisor = ["supervisor", "--address", ADDRESS, "--slots", str(slots)]
        self.hosts = [Host(self, 1, ["nimbus"]), Host(self, 2, supervisor), Host(self, 3, supervisor)]
        self.head, *self.nodes = self.hosts
        for host in self.hosts:
            self._undo.callback(host.network.close)
            self._undo.callback(host.kill)

    def __enter__(self):
        try:
            self.head.start()
            for node in self.nodes:
                shutil.copytree(self.head.private / ".ray", node.private / ".ray")
                node.start()
        except BaseException:
            self._undo.close()
            raise
        return self

    def __exit__(self, *_):
        self._undo.close()

    def host(self, address):
        return next(host for host in self.hosts if host.address == address)

    def _certify(self):
        import trustme

        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1", "localhost", *(f"10.77.0.{number}" for number in (1, 2, 3)))
        parts = {
            "RAY_TLS_CA_CERT": authority.cert_pem,
            "RAY_TLS_SERVER_CERT": certificate.cert_chain_pems[0],
            "RAY_TLS_SERVER_KEY": certificate.private_key_pem,
        }
        for name, pem in parts.items():
            pem.write_to_path(self.root / name)
        return {"RAY_USE_TLS": "1"} | {name: str(self.root / name) for name in parts}


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
