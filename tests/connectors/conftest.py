import pytest

from tests.servers import running


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    from tests.servers.kafka import Kafka

    with running(Kafka, tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    from tests.servers.postgres import Postgres

    with running(Postgres) as server:
        yield server


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    from tests.servers.zookeeper import ZooKeeper

    with running(ZooKeeper, tmp_path_factory.mktemp("zookeeper")) as server:
        yield server


@pytest.fixture
def redis(request, tmp_path_factory):
    """One Redis, or the kind that the test is parametrized with."""
    from tests.servers import redis

    with running(getattr(redis, getattr(request, "param", "Redis")), tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def hbase():
    from tests.connectors.hbase_stand_in import Gateway

    gateway = Gateway("visitors", "seen")
    gateway.start()
    yield gateway
    gateway.kill()
