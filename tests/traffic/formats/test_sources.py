"""From real files, pipes, nginx and Kafka to the report."""

import bz2
import gzip
import json
import shutil
import socket
import subprocess
from urllib.parse import unquote

import pytest

from bench.formats import FORMATS, combined, iis, requests
from tests.servers import running
from tests.support import require, wait_for
from tests.traffic.formats.reading import FIREFOX

VIEWS = list(requests(30))
LOG = FORMATS["combined"].text(VIEWS).encode()


def report(cli, *arguments, **options):
    return json.loads(cli("traffic", *arguments, "--json", **options).stdout)


def places(report):
    return sorted((reject["file"].rpartition("/")[2], reject["line"]) for reject in report["rejects"])


def test_each_file_is_recognised_by_itself(cli, tmp_path):
    tracking = FORMATS["tracking"].text(VIEWS[:5])
    files = {
        "empty.log": b"",
        "a.log.gz": gzip.compress(LOG + b"junk\n"),
        "b.log.bz2": bz2.compress(b"junk\n" + LOG),
        "joined.log": (b"\xef\xbb\xbf" + LOG.replace(b"\n", b"\r\n")) * 2 + b"\0" * 5000 + LOG,
        "long.log": b"x^\n" + b"x" * 3_000_000 + b"\n" + LOG,
        "excel.txt": ("Host\tSession\tTime\n" + tracking).encode("utf-16"),
        "mac.txt": tracking.replace("\n", "\r").encode(),
        **{f"cloudfront-{n}.log": FORMATS["CloudFront"].text(VIEWS[n : n + 1]).encode() + b"cut\n" for n in range(3)},
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    found = report(cli, *files)
    assert found["lines"] == {"read": 200, "counted": 193, "filtered": 0, "rejected": 7}
    assert places(found) == [
        *(("a.log.gz", 31), ("b.log.bz2", 1), *((f"cloudfront-{n}.log", 4) for n in range(3))),
        *(("long.log", 1), ("long.log", 2)),
    ]


def test_files_that_tasks_could_share(cli, tmp_path):
    swapped = "#Fields: c-ip date time cs-uri-stem\n" + "192.0.2.1 2024-05-10 12:00:00 /late\n" * 130_000
    (tmp_path / "iis.log").write_text(FORMATS["IIS"].header + f"{iis(VIEWS[0])}\n" * 1000 + swapped)
    early = "shop.example,session-1,01/02/2024 10:00:00\n" * 110_000
    (tmp_path / "uk.csv").write_text(f"Title\nhost,session,time\n{early}junk\nshop.example,s,13/02/2024 10:00:00\n")
    found = report(cli, "iis.log", "uk.csv")
    assert {day["date"]: day["pv"] for day in found["days"] if day["pv"]} == {
        "2024-02-01": 110_000,
        "2024-02-13": 1,
        "2024-05-10": 131_000,
    }
    assert places(found) == [("uk.csv", 110_003)]


def test_bytes_that_are_not_utf8_stay_distinct(cli, tmp_path):
    (tmp_path / "gbk.log").write_bytes("".join(f"h\t{name}\t2019-06-29 11:01:20\n" for name in "张王张").encode("gbk"))
    assert [(day["pv"], day["uv"]) for day in report(cli, "gbk.log")["days"]] == [(3, 2)]


def test_small_files_settle_their_date_orders_apart(cli, tmp_path):
    for name, evident in ("uk.csv", "13/02/2024"), ("us.csv", "01/13/2024"):
        (tmp_path / name).write_text(f"session,time\na,01/02/2024 10:00\na,{evident} 10:00\n")
    days = [day["date"] for day in report(cli, "uk.csv", "us.csv")["days"] if day["pv"]]
    assert days == ["2024-01-02", "2024-01-13", "2024-02-01", "2024-02-13"]


def test_errors_name_the_place(cli, tmp_path):
    (tmp_path / "dates.csv").write_text("host,session,time\nh,s,01/02/2024 10:00\n")
    assert "dates.csv, line 2: The day and month of" in cli("traffic", "dates.csv", code=1).stderr
    assert "Its first line: 'Dear diary'" in cli("traffic", "-", input="Dear diary\n", code=1).stderr


def test_a_named_run_stores_no_address(cli, tmp_path, home):
    (tmp_path / "access.log").write_bytes(b"10.0.0.2 - - [cut\n" + LOG + b"10.0.0.2 " + b"x" * 2_000_000 + b"\n")
    (tmp_path / "views.csv").write_text("Exported by 10.0.0.2\ntime,ip\n1715342401,10.0.0.2\n")
    (tmp_path / "tracking.log").write_text("10.0.0.2\tsession\t1715342401\n")
    (tmp_path / "other.log").write_text("10.0.0.2 was here\n")
    assert report(cli, "access.log", "views.csv", "tracking.log", "--name", "site")["lines"]["rejected"] == 2
    assert "was here" in cli("traffic", "other.log", "--name", "site", code=1).stderr
    assert [path for path in home.rglob("*") if path.is_file() and b"10.0.0." in path.read_bytes()] == []


def test_a_resumed_run_remembers_the_fields_it_last_saw(cli, tmp_path):
    log = tmp_path / "iis.log"
    log.write_text(FORMATS["IIS"].text(VIEWS) + "#Fields: c-ip date time\n")
    report(cli, log, "--name", "site")
    with log.open("a") as file:
        file.write("192.0.2.1 2024-05-10 12:00:00\n")
    assert report(cli, log, "--name", "site")["lines"] == {"read": 31, "counted": 31, "filtered": 0, "rejected": 0}


def test_what_nginx_writes(cli, tmp_path):
    require(nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "needs nginx")
    custom = """log_format custom '$msec|$host|$remote_addr:$remote_port|$status|' '$request|$http_user_agent';"""
    members = ("time_iso8601", "remote_addr", "request", "status", "http_user_agent")
    as_json = json.dumps({member: f"${member}" for member in members})
    logs = "".join(f"access_log {name}.log {name};" for name in ("combined", "custom", "json", "loose"))
    temporary = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}} http {{ {temporary} {custom}"
        f"log_format json escape=json '{as_json}'; log_format loose '{as_json}'; {logs}"
        f"server {{ listen 127.0.0.1:{address[1]}; return 200; }} }}"
    )
    agent = f'User-Agent: {FIREFOX} "\\|'.encode()
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf"]) as server:
        try:
            wait_for((tmp_path / "nginx.pid").exists, "nginx")
            for request in (b'GET /\xe6\x96\xb0?"\xff HTTP/1.0\r\n' + agent, b"\x16\x03\x01"):
                with socket.create_connection(address) as client:
                    client.sendall(request + b"\r\n\r\n")
                    client.makefile("rb").read()
            wait_for(lambda: (tmp_path / "loose.log").read_bytes().count(b"\n") == 2, "the log")
        finally:
            server.terminate()
    for arguments, count in (["combined.log", "json.log", "loose.log"], 3), (["custom.log", "--format", custom], 1):
        found = report(cli, *arguments)
        assert found["lines"] == {"read": 2 * count, "counted": count, "filtered": count, "rejected": 0}
        assert {unquote(page["path"]) for page in found["pages"]} == {"/新"}


def test_kafka_resumes_and_knows_each_partition_s_header(cli, tmp_path_factory):
    pytest.importorskip("confluent_kafka")
    from tests.servers.kafka import Kafka

    with running(Kafka, tmp_path_factory.mktemp("kafka")) as kafka:
        topic = kafka.create_topic(partitions=2)
        url = f"kafka://{kafka.address}/{topic}"
        kafka.produce(topic, [b"junk \xff", LOG, combined(VIEWS[0]), "cut"], partitions=[0] * 4)
        kafka.produce(topic, ["time;session", "1715342401;a"], partitions=[1] * 2)
        assert places(report(cli, url, "--name", "site")) == [(f"{topic} partition 0", offset) for offset in (0, 3)]
        kafka.produce(topic, ["1715342402;b"], partitions=[1])
        assert report(cli, url, "--name", "site")["lines"] == {"read": 35, "counted": 33, "filtered": 0, "rejected": 2}


@pytest.mark.parametrize("flags", [[], ["--follow", "--detach"]])
def test_a_topic_can_be_added_to_a_name_that_follows_files(cli, tmp_path_factory, flags):
    pytest.importorskip("confluent_kafka")
    from tests.servers.kafka import Kafka

    def counted():
        return report(cli, "--name", "site")["lines"]["counted"]

    with running(Kafka, tmp_path_factory.mktemp("kafka")) as kafka:
        kafka.produce(topic := kafka.create_topic(partitions=1), [combined(VIEWS[0])])
        cli.write("a.log", LOG.decode())
        try:
            cli("traffic", "a.log", "--name", "site", "--follow", "--detach")
            wait_for(lambda: counted() == 30, "the file")
            cli("kill", "site")
            cli("traffic", "a.log", f"kafka://{kafka.address}/{topic}", "--name", "site", *flags)
            wait_for(lambda: counted() == 31, "the topic")
            if flags:
                cli("kill", "site")
            cli("start", "site")
            assert counted() == 31
        finally:
            cli("kill", "site")
