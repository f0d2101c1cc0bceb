"""Logs to test with."""

import json
import random
from datetime import UTC, datetime

from tests.traffic.reference import AGENTS, CHROME
from waterspout.traffic.formats import HIT_FIELDS

MIDNIGHT = 1_715_299_200  # 2024-05-10
DAY = 86_400


def hit(second=0, **fields):
    plain = {"time": MIDNIGHT + second, "offset": 0, "tracking": False, "client": "192.0.2.1", "agent": CHROME}
    return dict.fromkeys(HIT_FIELDS) | plain | {"method": "GET", "target": "/", "status": 200} | fields


def many_hits(count, seed=0, days=5):
    rng = random.Random(seed)
    targets = [f"/page/{number}" for number in range(40)] + ["/site.css"]
    agents = list(AGENTS)
    return [
        hit(
            rng.randrange(days * DAY),
            client=f"203.0.113.{rng.randrange(100, 200)}",
            agent=rng.choice(agents),
            target=rng.choice(targets),
            status=rng.choice([200] * 9 + [404]),
            referrer=rng.choice(["", "https://search.example/"]),
        )
        for _ in range(count)
    ]


def combined(hits):
    return "".join(
        f"{one['site'] + ':443 ' if one['site'] else ''}{one['client']} - - "
        f"[{datetime.fromtimestamp(one['time'], UTC):%d/%b/%Y:%H:%M:%S %z}] "
        f'"{one["method"]} {one["target"]} HTTP/1.1" {one["status"]} 512 '
        f'"{one["referrer"] or "-"}" "{one["agent"] or "-"}"\n'
        for one in hits
    )


def append(path, hits):
    with path.open("a") as file:
        file.write(combined(hits))
    return path


def report_of(cli, *arguments, **options):
    return json.loads(cli("traffic", *arguments, "--json", **options).stdout)
