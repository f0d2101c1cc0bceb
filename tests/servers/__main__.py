"""`python -m tests.servers` fetches what the tests need and says what can't be had. In CI, that is a failure."""

import os
import sys
from functools import partial

from tests.servers import programs
from tests.servers.process import Unavailable

FINDERS = {
    "Kafka": partial(programs.java, "kafka"),
    "ZooKeeper": partial(programs.java, "zookeeper"),
    "Redis": programs.redis,
    "Valkey": programs.valkey,
    "PostgreSQL": programs.postgres_folder,
}

missing = False
for name, find in FINDERS.items():
    try:
        find()
        print(f"{name}: ready")
    except Unavailable as reason:
        missing = True
        print(f"{name}: its tests will be skipped, since {reason}")
sys.exit(missing and os.environ.get("CI") == "true")
