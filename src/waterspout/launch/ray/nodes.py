"""Starts a Ray head or node with the settings that a topology needs."""

import json
import os
import secrets
import socket
from pathlib import Path

import psutil

from waterspout.launch.network import ClusterNetwork
from waterspout.model.errors import WaterspoutError

ROLE_LABEL = "waterspout-role"
USER_HOME = "WATERSPOUT_USER_HOME"
"""Holds the real HOME while Ray's processes have a private one."""
SYSTEM_CONFIG = {
    # A node counts as dead after 4 s if it refuses connections, and after 12 s if it is silent. Ray's own wait is 65 s.
    "health_check_period_ms": 1000,
    "health_check_timeout_ms": 2000,
    "health_check_failure_threshold": 4,
    # Nodes, and so topologies, outlast the head by a week rather than a minute.
    "gcs_rpc_server_reconnect_timeout_s": 7 * 86_400,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
}
OBJECT_STORE_BYTES = 128 * 2**20
"""Tuples never pass through Ray's object store, which would reserve 30% of the memory."""


def nimbus(folder: Path, host: str | None, port: int, slots: int) -> None:
    """Runs until it is stopped. `folder` keeps the control store."""
    host = host or _only_address()
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        raise WaterspoutError(f"Can't listen on {host}:{port}: {error.strerror}. See --host and --port.") from None
    token = _require_token(create=True)
    (folder / "store").mkdir(mode=0o700, parents=True, exist_ok=True)
    os.environ.update(quiet_environment(folder))
    # An external Redis is the other persistent store that Ray knows.
    store = {"gcs_storage": "rocksdb", "gcs_storage_path": str(folder / "store")}
    config = SYSTEM_CONFIG | ({} if os.environ.get("RAY_REDIS_ADDRESS") else store)
    print(f"To add a node, give it {token} and run: waterspout supervisor --address {host}:{port}", flush=True)
    head = ["--head", f"--node-ip-address={host}", f"--port={port}", f"--system-config={json.dumps(config)}"]
    _start([*head, "--include-dashboard=false", "--no-monitor", f"--labels={ROLE_LABEL}=nimbus"], slots)


def supervisor(address: str, host: str | None, slots: int | None) -> None:
    """Runs until it is stopped, or until the head has given it up for dead."""
    _require_token(create=False)
    check_reachable(address)
    from ray._private import services

    # A node's address is the one by which it reaches the head. In places Ray would ask how it reaches the internet.
    address_towards = services.get_node_ip_address
    services.get_node_ip_address = lambda peer=None: address_towards(peer or address)  # type: ignore[no-untyped-call]
    _start([f"--address={address}", *([f"--node-ip-address={host}"] if host else [])], slots)


def quiet_environment(folder: Path) -> dict[str, str]:
    """Keeps a head from contacting anything outside the cluster.

    Even with usage reports off, it asks the clouds' metadata services where it runs, unless its HOME has this file.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    reporting = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "disabled:"}
    return reporting | {"HOME": str(folder), USER_HOME: str(Path.home()), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def check_reachable(address: str) -> None:
    """Ray itself would try for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdecimal():
        raise WaterspoutError(f"A Ray address is HOST:PORT, such as 10.0.0.1:6379, not {address!r}.")
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise WaterspoutError(f"No Ray head answers at {address}: {error}.") from None


def _start(options: list[str], slots: int | None) -> None:
    from ray.scripts.scripts import start

    # Reports wrong TLS settings now, and not at the first submit.
    ClusterNetwork()
    # Ray's helper processes then take their address from this one, and don't look up a route to the internet for it.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    options += [] if slots is None else [f"--num-cpus={slots}"]
    start(["--block", "--disable-usage-stats", f"--object-store-memory={OBJECT_STORE_BYTES}", *options])


def _require_token(*, create: bool) -> str:
    """Returns where the token is, for messages."""
    os.environ["RAY_AUTH_MODE"] = "token"
    if os.environ.get("RAY_AUTH_TOKEN"):
        return "the same RAY_AUTH_TOKEN"
    path = Path(os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray" / "auth_token")))
    if not path.exists():
        if not create:
            raise WaterspoutError(f"There is no token. Copy the head's to {path}, or set RAY_AUTH_TOKEN.")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(secrets.token_hex(32))
    return f"a copy of {path}"


def _only_address() -> str:
    addresses = [one for interface in psutil.net_if_addrs().values() for one in interface]
    hosts = [one.address for one in addresses if one.family == socket.AF_INET and not one.address.startswith("127.")]
    if len(hosts) > 1:
        raise WaterspoutError(f"Choose with --host the address that the other nodes reach: {', '.join(hosts)}.")
    return hosts[0] if hosts else "127.0.0.1"
