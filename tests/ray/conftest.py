"""All these tests share one cluster, which has TLS and tokens on, and one S3 server."""

import os
import uuid

import pytest

from tests.control.counting import Counting
from tests.ray.hosts import ADDRESS, SWITCH, Cluster
from tests.ray.seaweed import BUCKET, Seaweed
from tests.servers import running
from waterspout import control


@pytest.fixture(scope="package")
def _hosts():
    with running(Cluster, tls=True) as cluster:
        yield cluster


@pytest.fixture(scope="package")
def s3(_hosts, tmp_path_factory):
    with running(Seaweed, tmp_path_factory.mktemp("s3"), SWITCH, _hosts.switch.prefix) as server:
        yield server


@pytest.fixture
def cluster(_hosts, s3, monkeypatch):
    """The test runs on the switch, as on an operator's laptop that has the head's home folder."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in (s3.environment | {"WATERSPOUT_HOME": _hosts.head.environment["WATERSPOUT_HOME"]}).items():
        monkeypatch.setenv(name, value)
    for host in _hosts.hosts:
        host.plug(True)
        if not host.is_up:
            host.start()
    with _hosts.switch.entered():
        yield _hosts
        for run in control.runs():
            if run["status"] not in ("finished", "killed", "failed"):
                control.Run(run["name"]).kill(0)
    assert [host.network.attempts_to_get_out() for host in _hosts.hosts] == [0, 0, 0]


class OnCluster(Counting):
    """Its code is on the head alone, and its checkpoints are in S3."""

    def __init__(self, cluster, s3):
        self.name = f"c{uuid.uuid4().hex[:6]}"
        folders = cluster.shared / self.name, cluster.head.private / self.name
        for folder in folders:
            folder.mkdir()
        super().__init__(*folders)
        self.storage = f"s3://{BUCKET}/runs"
        self._head, self._environment = cluster.head, s3.environment

    def submit(self, *flags, storage=True):
        flags = ("--ray", ADDRESS, *["--storage", self.storage] * storage, *flags, *self.arguments)
        self._head.waterspout("submit", self.app, self.name, *flags, env=self._environment)
        return control.Run(self.name)


@pytest.fixture
def counting(cluster, s3):
    return OnCluster(cluster, s3)
