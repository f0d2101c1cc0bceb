"""A standalone ZooKeeper."""

from tests.servers import programs
from tests.servers.process import Server, free_ports

SETTINGS = """
dataDir={folder}/data
clientPortAddress=127.0.0.1
clientPort={port}
admin.enableServer=false
tickTime=200
maxSessionTimeout=60000
"""


class ZooKeeper(Server):
    ready_text = "Using checkIntervalMs"

    def __init__(self, folder):
        java = programs.java("zookeeper")
        (port,) = free_ports(1)
        self.address = f"127.0.0.1:{port}"
        settings = folder / "zoo.cfg"
        settings.write_text(SETTINGS.format(folder=folder, port=port))
        super().__init__(folder, [*java, "org.apache.zookeeper.server.ZooKeeperServerMain", settings])
