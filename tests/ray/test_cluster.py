import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.control.counting import Counting, component, wait_until_active
from tests.ray.hosts import ADDRESS, HEAD, LOOPBACK, SWITCH, Network
from tests.ray.seaweed import BUCKET
from tests.servers import running
from tests.support import WATERSPOUT, wait_for
from waterspout import StateError, control
from waterspout.control.home import RunFolder
from waterspout.control.store import Store

PICKY = """
import stop_list

class Picky(Bolt):
    on_error = "skip"

    def execute(self, tup):
        assert tup.number not in stop_list.NUMBERS

topology.bolt("picky", Picky()).shuffle("numbers")
"""
STOP_LIST = "import pathlib; NUMBERS = set(map(int, pathlib.Path(__file__).with_name('stop.txt').read_text().split()))"
LINES = """
import sys
from waterspout import Bolt, Topology
from waterspout.connectors import FileSpout

class Show(Bolt):
    def execute(self, tup):
        print(tup.line)

topology = Topology("lines", workers=3)
topology.spout("lines", FileSpout(sys.argv[1]), parallelism=2)
topology.bolt("show", Show()).shuffle("lines")
"""


def test_a_laptops_checkpoint_resumes_on_the_cluster_and_back(cluster, counting, cli):
    counting.app.write_text(counting.app.read_text() + PICKY)
    counting.app.with_name("stop_list.py").write_text(STOP_LIST)
    counting.app.with_name("stop.txt").write_text("500 1500 2500")
    cli("submit", counting.app, counting.name, "--workers", 1, *counting.arguments)
    run = control.Run(counting.name)
    wait_for(lambda: component(run, "count")["executed"] == 1000)
    run.kill()

    counting.allow(2000)
    counting.submit()
    assert not (run.folder / "checkpoints").exists()
    assert "already running" in cli("run", counting.app, "--name", run.name, *counting.arguments, code=1).stderr
    wait_for(lambda: run.status()["dead_letters"] == 2 and component(run, "count")["executed"] == 1000)
    assert "10.77.0.2, 10.77.0.3" in cli("list").stdout
    assert "needs 12 slots, and the cluster has 8" in cli("rebalance", run.name, "-n12", "-ecount=9", code=1).stderr

    run.deactivate()
    coordinator = run.status()["coordinator"]
    cluster.host(coordinator["node"]).signal(coordinator["pid"])
    wait_for(lambda: (run.status()["status"], run.status()["restarts"]) == ("inactive", 1))
    assert "count:1  prepared" in cli("logs", run.name, "-c", "count").stdout
    run.kill()

    counting.allow("3000.")
    counting.check(cli("run", counting.app, "--name", run.name, *counting.arguments).stdout, 3000)
    assert [letter["value"]["number"] for letter in run.dead_letters()] == [500, 1500, 2500]
    store = Store.of(RunFolder(run.name))
    assert store.part("checkpoints").names()
    run.forget()
    assert [store.part(part).names() for part in ("checkpoints", "logs", "dead-letters", "cluster")] == [[]] * 4


def test_an_interrupted_submit_leaves_its_code_stored_and_its_password_nowhere_else(cluster, counting, s3):
    counting.submit().kill()
    gate, head = counting.folder / "gate", cluster.head
    waiting = 'while not (FOLDER / "gate").exists(): time.sleep(0.05)\n        self.log.info("new, %s", sys.argv[3])'
    counting.app.write_text(counting.app.read_text().replace('self.log.info("prepared")', waiting))
    counting.arguments += ("--password", "in-argument")
    run = control.Run(counting.name)
    with ThreadPoolExecutor() as pool:
        command = "submit", counting.app, run.name, "--ray", ADDRESS, *counting.arguments
        submitting = pool.submit(head.waterspout, *command, code=-signal.SIGKILL, env=s3.environment)
        wait_for(lambda: submitting.done() or (run.is_running() and run.status()["workers"]))
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.cmdline()[-1:] == ["in-argument"]:
                    process.kill()
        submitting.result()
    gate.touch()
    wait_until_active(run)
    run.kill()
    head.waterspout("start", run.name, env=s3.environment)
    wait_for(lambda: len(run.logs(search="new, ***").records) == 8)
    counting.finish(run, 1500)

    listing = "import ray; ray.init('auto'); print([job['Entrypoint'] for job in ray._private.state.jobs()])"
    environment = head.environment | LOOPBACK | {"RAY_AUTH_MODE": "token"}
    jobs = subprocess.check_output([*head.inside(), sys.executable, "-c", listing], env=environment)
    store = Store.of(RunFolder(run.name))
    parts = map(store.part, ("checkpoints", "logs", "cluster"))
    stored = [part.read(name) for part in parts for name in part.names()]
    ray_logs = [path for host in cluster.hosts for path in host.local.glob("ray/session_2*/logs/*") if path.is_file()]
    assert b"waterspout" in jobs and ray_logs
    assert not any(b"in-argument" in data for data in (jobs, *stored, *map(Path.read_bytes, ray_logs)))

    store.clear("checkpoints")
    assert "deleted or replaced" in head.waterspout("start", run.name, code=1, env=s3.environment).stderr


def test_another_machine_submits_through_ray_client(cluster, counting, cli):
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(cluster.head.private / ".ray/auth_token")}
    settings = {name: value for name, value in cluster.environment.items() if name.startswith("RAY_")}
    flags = "--ray", f"ray://{HEAD}:10001", "--storage", counting.storage, *counting.arguments
    cli("submit", counting.app, counting.name, *flags, env=os.environ | settings | token | LOOPBACK)
    counting.finish(control.Run(counting.name), 1500)


def test_only_one_of_many_racing_writers_creates_an_object(cluster, s3):
    storage = Store(f"s3://{BUCKET}/race", s3.environment).part("checkpoints")

    def create(name, writer):
        try:
            storage.create(name, str(writer).encode())
        except FileExistsError:
            return None
        return writer

    names = [str(number) for number in range(10) for _ in range(3)]
    with ThreadPoolExecutor(len(names)) as pool:
        winners = [writer for writer in pool.map(create, names, range(len(names))) if writer is not None]
    assert [storage.read(str(number)).decode() for number in range(10)] == list(map(str, winners))


def test_a_store_that_cannot_be_used_or_fenced_is_refused(cluster, monkeypatch):
    from waterspout.control.s3 import S3Storage

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(StateError, match=r"Can't use the store s3://state/x/name.*403"):
        Store.chosen(RunFolder("name"), f"s3://{BUCKET}/x")
    monkeypatch.setattr(S3Storage, "names", lambda self: [])
    for method in ("create", "delete"):
        monkeypatch.setattr(S3Storage, method, lambda *_: None)
    with pytest.raises(StateError, match="ignores If-None-Match"):
        Store.chosen(RunFolder("name"), f"s3://{BUCKET}/x")


def test_files_and_stores_that_not_all_nodes_see_are_refused_or_pinned(cluster):
    app = cluster.shared / "lines.py"
    app.write_text(LINES)
    for host in cluster.hosts:
        (host.local / "in.txt").write_text("".join(f"{host.address} {number}\n" for number in range(100)))
    on_ray = "--ray", ADDRESS, "--", cluster.local / "in.txt"
    assert "doesn't see the store" in cluster.head.waterspout("submit", app, "lines", *on_ray, code=1).stderr
    assert "lines" not in [run["name"] for run in control.runs()]
    assert f"{cluster.local}, which no node with slots" in cluster.head.waterspout("run", app, *on_ray, code=1).stderr
    node = cluster.nodes[1]
    printed = node.waterspout("run", app, *on_ray).stdout
    assert sorted(printed.splitlines()) == sorted((node.local / "in.txt").read_text().splitlines())
    assert not list(node.local.glob(".waterspout-*"))


def test_every_connection_needs_tls_and_the_cluster_needs_its_token(cluster, counting):
    run = counting.submit()
    ports = [tuple(json.loads((run.folder / "cluster.json").read_text())["address"])]
    for node in cluster.nodes:
        (worker,) = (process for process in node.processes() if "waterspout-worker" in process.cmdline())
        sockets = {os.readlink(entry) for entry in os.scandir(f"/proc/{worker.pid}/fd")}
        table = [line.split() for line in Path(f"/proc/{worker.pid}/net/tcp").read_text().splitlines()]
        listening = [row for row in table if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
        ports += [(node.address, int(row[1].partition(":")[2], 16)) for row in listening]
    assert len(ports) == 3
    context = ssl.create_default_context(cafile=cluster.environment["RAY_TLS_CA_CERT"])
    for address in ports:
        connection = context.wrap_socket(socket.create_connection(address), server_hostname=address[0])
        with connection, pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
            connection.recv(1)
    counting.finish(run, 2000)

    flags = counting.app, "--ray", ADDRESS, *counting.arguments
    assert "token" in cluster.head.waterspout("run", *flags, code=1, env={"RAY_AUTH_TOKEN": "mistyped"}).stderr


def test_traffic_runs_from_kafka_with_its_dashboard(cluster, s3, cli, tmp_path, monkeypatch):
    from tests.servers.kafka import Kafka

    def lines(start, stop):
        return [f"example.com\tvisitor{number % 70}\t2024-05-01 10:00:00".encode() for number in range(start, stop)]

    def get(path):
        request = urllib.request.Request(link + path, headers={"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def counted():
        return [(day["pv"], day["uv"]) for day in json.loads(cli("traffic", "--name", "web", "--json").stdout)["days"]]

    node = cluster.nodes[0]
    monkeypatch.setenv("WATERSPOUT_HOME", node.environment["WATERSPOUT_HOME"])
    with running(Kafka, tmp_path, host=SWITCH) as kafka:
        topic = kafka.create_topic(partitions=4)
        kafka.produce(topic, lines(0, 5000))
        flags = "--name", "web", "--follow", "--detach", "--workers", 3, "--ray", ADDRESS, "--storage", f"s3://{BUCKET}"
        node.waterspout("traffic", f"kafka://{kafka.address}/{topic}", *flags, env=s3.environment)
        run = control.Run("web")
        wait_for(lambda: counted() == [(5000, 70)])
        worker = run.status()["workers"][0]
        kafka.produce(topic, lines(5000, 9000))
        cluster.host(worker["node"]).signal(worker["pid"])
        wait_for(lambda: run.status()["restarts"] == 1 and run.status()["status"] == "active")
        wait_for(lambda: counted() == [(9000, 70)])

        ui = cli.start("ui", "--port", 0)
        link, token = ui.until(lambda: re.search(r"(http://\S+)/\?token=(\S+)", ui.stdout + ui.stderr)).groups()
        (summing,) = component(run, "sum")["by_task"]
        assert get("/api/topologies/web")["workers"][summing["worker"]]["node"] == node.address
        assert '"pv": 9000' in json.dumps(get("/api/traffic/web"))
        run.kill()
    assert counted() == [(9000, 70)]


def test_ray_local_is_a_private_instance_that_ends_with_the_run(_hosts, tmp_path):
    counting = Counting(tmp_path)
    counting.allow("1500.")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {name: value for name, value in _hosts.environment.items() if "TLS" not in name}
    environment |= LOOPBACK | {"HOME": str(tmp_path), "WATERSPOUT_HOME": str(tmp_path / "home")}
    network = Network()
    try:
        command = [*network.prefix, *WATERSPOUT, "run", counting.app, "--name", "c", "--ray", "local"]
        result = subprocess.run([*command, *counting.arguments], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert all(line.endswith("prepared") for line in result.stderr.splitlines()), result.stderr
        counting.check(result.stdout, 1500)
        wait_for(lambda: network.pids() == [network.pid], "Ray to end")
        assert network.attempts_to_get_out() == 0
    finally:
        network.close()
