"""Redis and Valkey, alone or as a cluster. They write every command to disk before they answer."""

import time

import redis

from tests.servers import programs
from tests.servers.process import Server, free_ports

PASSWORD = "redis-s3cret"
SLOTS = 16384


class Redis(Server):
    ready_text = "Ready to accept connections"
    find_program = staticmethod(programs.redis)

    def __init__(self, folder, *, cluster=False):
        self.port, self.bus_port = free_ports(2)
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, decode_responses=True)
        settings = {"bind": "127.0.0.1", "port": self.port, "dir": folder, "requirepass": PASSWORD}
        settings |= {"appendonly": "yes", "appendfsync": "always", "save": ""}
        if cluster:
            settings |= {"cluster-enabled": "yes", "cluster-port": self.bus_port, "cluster-announce-ip": "127.0.0.1"}
        flags = [part for name, value in settings.items() for part in (f"--{name}", value)]
        super().__init__(folder, [self.find_program(), *flags])


class Valkey(Redis):
    find_program = staticmethod(programs.valkey)


class RedisCluster:
    """Masters that share the slots evenly. `kill`, `start` and `restart` act on the last one."""

    def __init__(self, folder, size=3):
        folders = [folder / str(index) for index in range(size)]
        for each in folders:
            each.mkdir()
        self.nodes = [Redis(each, cluster=True) for each in folders]
        self.url = self.nodes[0].url
        self.kill, self.start, self.restart = self.nodes[-1].kill, self.nodes[-1].start, self.nodes[-1].restart

    def __enter__(self):
        try:
            self._form()
        except BaseException:
            self.__exit__()
            raise
        self.client = redis.RedisCluster.from_url(self.url, decode_responses=True)
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()

    def _form(self):
        first, size = self.nodes[0], len(self.nodes)
        for index, node in enumerate(self.nodes):
            node.start()
            slots = index * SLOTS // size, (index + 1) * SLOTS // size - 1
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", first.port, first.bus_port)
        deadline = time.monotonic() + 60
        while any(node.client.cluster("INFO")["cluster_state"] != "ok" for node in self.nodes):
            assert time.monotonic() < deadline, "The cluster did not form."
            time.sleep(0.05)

    def listening_hosts(self):
        return set().union(*(node.listening_hosts() for node in self.nodes))
