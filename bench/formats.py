"""`waterspout traffic` on the same requests in every log format, as time per byte beside the combined format.

python -m bench.formats [MEGABYTES]
"""

import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from bench.measure import WATERSPOUT, BenchError, measure, print_table

_COPIES = 8
"""Spelling a line takes ten times as long as counting it, so each is written this many times."""

AGENTS = [
    f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0.0.0 Safari/537.36"
    for system in ("X11; Linux x86_64", "Windows NT 10.0; Win64; x64")
    for version in range(110, 130)
]


class Request(NamedTuple):
    time: datetime
    client: str
    path: str
    query: str
    agent: str
    referrer: str
    site = "shop.example"

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def session(self) -> str:
        return f"{self.client.replace('.', 'F'):0>20}{AGENTS.index(self.agent):04}"


def requests(count: int, seed: int = 1) -> Iterator[Request]:
    """Page views over three days, some of them logged late."""
    draw, start = random.Random(seed), datetime(2024, 5, 10, tzinfo=UTC)
    for index in range(count):
        visitor = draw.randrange(count // 10 + 1)
        yield Request(
            start + timedelta(seconds=index * 3 * 86_000 / count + draw.random() * 5),
            f"10.{visitor >> 16}.{visitor >> 8 & 255}.{visitor & 255}",
            f"/articles/{int(draw.paretovariate(0.5)) % 20_000}",
            draw.choice(["", f"ref={index % 9}"]),
            AGENTS[visitor % len(AGENTS)],
            f"https://search.example/{index % 200}",
        )


def combined(r: Request) -> str:
    return f'{r.client} - - [{r.time:%d/%b/%Y:%T %z}] "GET {r.target} HTTP/1.1" 200 512 "{r.referrer}" "{r.agent}"'


def odd_now_and_then(r: Request) -> str:
    return combined(r).replace("https://", r"https://\"\xE4") if r.time.microsecond % 100 == 0 else combined(r)


def iis(r: Request) -> str:
    agent = r.agent.replace(" ", "+")
    return f"{r.time:%F %T} 10.0.0.1 GET {r.path} {r.query or '-'} 443 - {r.client} {agent} {r.referrer} 200 0 0 15"


def cloudfront(r: Request) -> str:
    agent = quote(r.agent, safe="/;(),:")
    cells = f"{r.time:%F %T} FRA56-P1 512 {r.client} GET d1.cloudfront.net {r.path} 200 {r.referrer} {agent}"
    return f"{cells} {r.query or '-'} - Hit {'Q' * 56} {r.site} https 120 0.002 -".replace(" ", "\t")


def load_balancer(r: Request) -> str:
    request = f'"GET https://{r.site}:443{r.target} HTTP/1.1" "{r.agent}" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
    return f"{r.time:%FT%T.%fZ} shop {r.client}:40112 10.0.0.1:80 0.000 0.001 0.000 200 200 34 512 {request}"


def alb(r: Request) -> str:
    group = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/shop/0123456789abcdef"
    return f'h2 {load_balancer(r)} {group} "Root=1-0-0" "{r.site}" "-" 0 {r.time:%FT%T.%fZ} "forward" "-" "-"'


def s3(r: Request) -> str:
    start = f"{'7a' * 32} shop [{r.time:%d/%b/%Y:%T %z}] {r.client} - 3E57427F WEBSITE.GET.OBJECT {r.path[1:]}"
    return f'{start} "GET {r.target} HTTP/1.1" 200 - 512 512 7 6 "{r.referrer}" "{r.agent}" - {"h" * 76} - - - {r.site}'


def nginx_json(r: Request) -> str:
    line = {"time_iso8601": r.time.isoformat(timespec="seconds"), "remote_addr": r.client, "status": "200"}
    line |= {"request": f"GET {r.target} HTTP/1.1", "request_time": "0.002", "http_referer": r.referrer}
    return json.dumps(line | {"http_user_agent": r.agent})


def caddy(r: Request) -> str:
    headers = {"User-Agent": [r.agent], "Referer": [r.referrer], "Accept": ["*/*"]}
    request = {"remote_ip": "10.0.0.1", "client_ip": r.client, "method": "GET", "host": r.site, "uri": r.target}
    line = {"level": "info", "ts": r.time.timestamp(), "request": request | {"headers": headers}, "user_id": ""}
    return json.dumps(line | {"status": 200, "resp_headers": {"Server": ["Caddy"]}}, separators=(",", ":"))


def traefik(r: Request) -> str:
    line = {"ClientAddr": "10.0.0.1:40112", "ClientHost": r.client, "DownstreamStatus": 200, "OriginStatus": 0}
    line |= {"RequestHost": r.site, "RequestMethod": "GET", "RequestPath": r.target, "level": "info"}
    line |= {"StartUTC": f"{r.time:%FT%T.%f123Z}", "request_Referer": r.referrer, "request_User-Agent": r.agent}
    return json.dumps(line, separators=(",", ":"))


class Format(NamedTuple):
    line: Callable[[Request], str]
    header: str = ""
    option: str | None = None
    """What --format has to say."""

    def text(self, views: list[Request]) -> str:
        return self.header + "".join(f"{self.line(view)}\n" for view in views)


FORMATS = {
    "combined": Format(combined),
    "combined, 1% odd lines": Format(odd_now_and_then),
    "combined, virtual host": Format(lambda r: f"{r.site}:443 {combined(r)}"),
    "combined, forwarded": Format(lambda r: f'{combined(r._replace(client="10.0.0.1"))} "{r.client}, 10.0.0.2" 0.002'),
    "--format": Format(
        lambda r: f"{r.time:%FT%T%z}|{r.client}|GET|{r.target}|200|{r.referrer}|{r.agent}",
        option="$time_iso8601|$remote_addr|$request_method|$request_uri|$status|$http_referer|$http_user_agent",
    ),
    "IIS": Format(
        iis,
        "#Software: Microsoft Internet Information Services 10.0\n#Fields: date time s-ip cs-method cs-uri-stem "
        "cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status "
        "time-taken\n",
    ),
    "CloudFront": Format(
        cloudfront,
        "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
        "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id x-host-header "
        "cs-protocol cs-bytes time-taken x-forwarded-for\n",
    ),
    "ALB": Format(alb),
    "ELB": Format(load_balancer),
    "S3": Format(s3),
    "nginx JSON": Format(nginx_json),
    "Caddy": Format(caddy),
    "Traefik": Format(traefik),
    "CSV": Format(
        lambda r: f'{r.time:%FT%T.%fZ},{r.client},GET,{r.target},200,{r.referrer},"{r.agent}"',
        "Timestamp,IP,Method,URL,Status,Referrer,User Agent\n",
    ),
    "tracking": Format(lambda r: f"{r.site}\t{r.session}\t{r.time:%F %T}"),
    "tracking, epoch": Format(lambda r: f"{r.site};{r.session};{r.time.timestamp() * 1000:.0f}", "host;session;ts\n"),
}


def main(megabytes: int = 120) -> None:
    rows, reference = [], 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name, format in FORMATS.items():
            count = megabytes * 10**6 * 100 // len(format.text(list(requests(100)))) // _COPIES
            log = Path(folder, "requests.log")
            log.write_text(format.header + "".join(f"{format.line(view)}\n" for view in requests(count)) * _COPIES)
            count *= _COPIES
            options = ["--format", format.option] if format.option else []
            run = measure([WATERSPOUT, "traffic", str(log), "--json", "--name", "formats", *options])
            if (lines := json.loads(run.stdout)["lines"])["counted"] != count:
                raise BenchError(f"{name}: {count} page views were written, but the report says {lines}.")
            nanoseconds = run.wall_seconds * 1e9 / log.stat().st_size
            reference = reference or nanoseconds
            figures = (run.wall_seconds, run.cpu_seconds, nanoseconds, nanoseconds / reference)
            rows.append([name, f"{count:,}", *(f"{figure:.2f}" for figure in figures)])
    headings = ["format", "lines", "wall s", "CPU s", "ns per byte", "times combined"]
    print_table(f"waterspout traffic --name, {megabytes} MB of each format", headings, rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
