import logging
import os
import re
import signal
import socket
import uuid
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from kazoo.client import KazooClient
from kazoo.security import make_digest_acl

from tests.connectors.drills import FAULTS, NAME, restart_under
from tests.servers.process import free_ports
from tests.support import EXAMPLES, wait_for, worker_pids
from waterspout import WaterspoutError
from waterspout.connectors import LeaderLock

REPORT = re.compile(r"^(\S+) \(token (\d+)\): (\d+) lines (.*)$", re.MULTILINE)


@pytest.fixture
def path():
    return f"/locks/{uuid.uuid4().hex}"


@pytest.fixture
def lock(zookeeper, path):
    """Makes a task's lock on the test's path."""
    with ExitStack() as locks:

        def make(task, hosts=zookeeper.address, **options):
            owner = SimpleNamespace(context=SimpleNamespace(task=task), log=logging.getLogger(NAME))
            return locks.enter_context(closing(LeaderLock(owner, hosts, path, **options)))

        yield make


def reports(run):
    return [(name, int(token), int(total), when) for name, token, total, when in REPORT.findall(run.stdout)]


def start_example(cli, zookeeper, path, *options):
    options = "--lock", path, "--report-seconds", 0.1, *options
    return cli.start("run", EXAMPLES / "zookeeper_leader.py", "--name", NAME, "--", zookeeper.address, "log", *options)


def test_one_task_holds_the_lock_and_the_next_gets_a_higher_token(lock):
    first, second = lock(1), lock(2)
    assert first.holder() is None
    token = first.acquire()
    assert (second.acquire(), first.acquire()) == (None, token)
    assert second.holder() == (f"{socket.gethostname()}:1", token)
    first.close()
    assert second.acquire() > token


def test_a_lost_session_gives_the_lock_up(lock, zookeeper):
    first, second = lock(1), lock(2)
    token = first.acquire()
    session = first._client.client_id
    while second.holder():
        # A second connection that joins a session and closes it ends it for the first too.
        twin = KazooClient(zookeeper.address, client_id=session)
        twin.start()
        twin.stop()
        twin.close()
    assert second.acquire() > token
    assert first.acquire() is None
    newer = second.acquire()
    second.close()
    assert wait_for(first.acquire) > newer


def test_an_unreachable_server_is_named(lock):
    with pytest.raises(WaterspoutError, match=r"ZooKeeper at 127\S+ has been unavailable for 0.5 s"):
        lock(1, hosts=f"127.0.0.1:{free_ports(1)[0]}", outage_seconds=0.5)


def test_takes_kazoos_login_settings(lock):
    opener = lock(0)
    opener._client.ensure_path("/locks")
    login = {"auth_data": [("digest", "me:s3cret")], "default_acl": [make_digest_acl("me", "s3cret", all=True)]}
    assert lock(1, **login).acquire()
    with pytest.raises(WaterspoutError, match="denies access"):
        opener.acquire()


@FAULTS
def test_the_example_has_one_reporter_and_an_exact_total_through_a_fault(cli, zookeeper, lock, path, fault):
    log = cli.write("log", "line\n" * 1000)
    run = start_example(cli, zookeeper, path, "--follow", "--session-seconds", 2)
    run.until(lambda: any(total == 1000 for _, _, total, _ in reports(run)), "the first total")
    name, token, *_ = reports(run)[-1]
    assert lock(0).holder() == (name, token)
    if fault == "worker":
        # The tasks are dealt to the workers in turn.
        os.kill(worker_pids(NAME)[(int(name.rpartition(":")[2]) - 1) % 2], signal.SIGKILL)
    else:
        restart_under(run, zookeeper)
    with log.open("a") as file:
        file.write("line\n" * 500)
    run.until(lambda: reports(run)[-1][2] == 1500 and (fault == "server" or reports(run)[-1][1] > token), "the total")
    run.kill()
    tokens = [token for _, token, _, _ in reports(run)]
    assert tokens == sorted(tokens)
    assert len({(name, token) for name, token, _, _ in reports(run)}) == len(set(tokens))


def test_the_example_reports_once_at_the_end_even_behind_a_dead_holder(cli, zookeeper, lock, path):
    cli.write("log", "line\n" * 1000)
    earlier = lock(2)
    earlier.acquire()
    run = start_example(cli, zookeeper, path)
    worker_pids(NAME)
    assert reports(run) == []
    earlier.close()
    assert [total for _, _, total, when in reports(run.wait()) if when == "in all"] == [1000]
