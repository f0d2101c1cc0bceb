"""Who gets in, what each token may do, and what Prometheus reads."""

import json
import socket
import stat

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import wait_for, worker_pids
from tests.web.support import APP, SLOW_BOLT, Link, links_of
from waterspout import WaterspoutError
from waterspout.control import Run
from waterspout.control.home import RunFolder, write_record
from waterspout.web.address import PublicUrl, listen
from waterspout.web.serving import serving_dashboard, serving_ui
from waterspout.web.tokens import Tokens

RUN = "api/topologies/live"
FIGURES = ["", "static/main.js", "metrics", "api/topologies", RUN, f"{RUN}/history"]
CONTENTS = [f"{RUN}/logs", f"{RUN}/dead-letters", f"{RUN}/peek?component=numbers"]
ACTIONS = [f"{RUN}/{action}" for action in ("activate", "deactivate", "rebalance", "kill", "start")]


@pytest.mark.parametrize("authorization", [None, "Bearer ", "Bearer wrong", "Bearer é"])
def test_everything_needs_a_token(ui, authorization):
    for path in [*FIGURES, *CONTENTS, "api/traffic/live", "nowhere", "?token=", "?token=%ff"]:
        assert ui.operator.ask(path, Authorization=authorization).status == 401, path
    for path in ACTIONS:
        assert ui.operator.ask(path, "{}", Authorization=authorization).status == 401, path


def test_a_reader_sees_figures_but_no_contents_and_cannot_steer(ui):
    for path in FIGURES:
        answer = ui.reader.ask(path)
        assert answer.status == 200, path
        assert "secret" not in answer.text
        assert ui.operator.token not in answer.text
    assert "secret" in ui.operator.ask(RUN).text
    for path in CONTENTS:
        assert (ui.reader.ask(path).status, ui.operator.ask(path).status) == (403, 200), path
    for path in ACTIONS:
        assert (ui.reader.ask(path, "{}").status, ui.operator.ask(path).status) == (403, 405), path


def test_the_cookie_only_reads(ui):
    header = ui.operator.ask(f"?token={ui.operator.token}", Authorization=None).headers["Set-Cookie"]
    assert "HttpOnly" in header
    assert ui.operator.token not in header
    cookie = {"Authorization": None, "Cookie": header.partition(";")[0]}
    assert ui.operator.ask(RUN, **cookie).status == 200
    assert ui.operator.ask(f"{RUN}/kill", "{}", **cookie).status == 403
    assert "Set-Cookie" not in ui.operator.ask("?token=wrong").headers


def test_foreign_hosts_and_origins_are_refused(ui):
    port = ui.operator.port
    for host in ["other.example", f"other.example:{port}", "localhost.other.example", "other.example@localhost", ""]:
        assert ui.operator.ask(RUN, Host=host).status == 403, host
    for origin in ["http://other.example", "null", f"http://127.0.0.1:{port + 1}"]:
        assert ui.operator.ask(RUN, Origin=origin).status == 403, origin
        assert ui.operator.ask(f"{RUN}/kill", "{}", Origin=origin, Sec_Fetch_Site="same-site").status == 403, origin
    # As through an SSH tunnel.
    for host in ["localhost:9000", "[::1]:9000", "LOCALHOST"]:
        assert ui.operator.ask(RUN, Host=host, Origin=f"http://{host.lower()}").status == 200, host


def test_the_policy_allows_nothing_from_elsewhere(ui):
    policy = ui.reader.ask("").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert not any(word in policy for word in ("unsafe", "*", "http"))
    assert ui.reader.ask("static/../tokens.py").status == 404


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("api/topologies/liev", None, 404, "Did you mean 'live'?"),
        ("api/topologies/..", None, 404, "no run called"),
        ("api/traffic/live", None, 404, "no traffic results"),
        (f"{RUN}/logs?task=one", None, 400, "task"),
        (f"{RUN}/peek?component=number", None, 409, "Did you mean 'numbers'?"),
        (f"{RUN}/kill", "soon", 400, "malformed"),
        (f"{RUN}/kill", '{"wait": 1}', 400, "unknown field"),
        (f"{RUN}/kill", '{"wait_seconds": -1}', 409, "wait"),
        (f"{RUN}/rebalance", '{"workers": 0}', 409, "workers"),
        pytest.param(f"{RUN}/rebalance", " " * 70_000, 413, "bytes", id="huge"),
    ],
)
def test_a_bad_request_is_told_why(ui, path, body, status, words):
    answer = ui.operator.ask(path, body)
    assert (answer.status, words in answer.text) == (status, True), answer.text


def test_metrics(ui):
    def scrape():
        samples = [
            one for family in text_string_to_metric_families(ui.reader.ask("metrics").text) for one in family.samples
        ]
        found = {(one.name.removeprefix("waterspout_"), *sorted(one.labels.items())): one.value for one in samples}
        assert len(found) == len(samples)
        return lambda metric, **labels: found.get((metric, *sorted((labels | {"topology": "live"}).items())))

    wait_for(lambda: scrape()("component_acked_total", component="numbers") > 20)
    value = scrape()
    assert (value("status", status="active"), value("status", status="failed")) == (1, 0)
    assert (value("restarts_total"), value("dead_letters_total"), value("workers")) == (0, 1, 1)
    assert all(value(f"checkpoint_{name}") > 0 for name in ("age_seconds", "size_bytes", "duration_seconds"))
    assert value("worker_memory_bytes", worker="0") > 2**20
    assert value("component_lag", component="numbers") == 7
    assert value("component_complete_latency_seconds", component="numbers", quantile="0.99") >= 0.02
    assert value("component_last_error_timestamp_seconds", component=SLOW_BOLT) > 1e9
    assert value("edge_transferred_total", source="numbers", stream="default", target=SLOW_BOLT) > 20
    [slow] = [one for one in ui.reader.ask(RUN).json["components"] if one["name"] == SLOW_BOLT]
    for level, labels in ("component", {}), ("executor", {"executor": str(slow["by_executor"][0]["id"])}):
        labels["component"] = SLOW_BOLT
        assert all(
            value(f"{level}_{count}_total", **labels) > 10 for count in ("emitted", "transferred", "executed", "acked")
        )
        assert value(f"{level}_failed_total", **labels) == 1
        assert value(f"{level}_user_total", name='odd "name"\n', **labels) > 20
        assert value(f"{level}_execute_latency_seconds", quantile="0.5", **labels) >= 0.02
        assert value(f"{level}_process_latency_seconds", quantile="0.99", **labels) >= 0.02
        assert 0 < value(f"{level}_capacity", **labels) <= 1
        assert 0 <= value(f"{level}_queue_fill", **labels) <= 1


def test_a_file_name_that_is_no_utf_8_and_a_reason_that_is_no_text(cli):
    app = """
        import os
        from waterspout import Spout, Topology

        class Odd(Spout):
            def next_tuple(self):
                name = os.fsdecode(b"caf\\xe9.log")
                self.log.warning("Can't read %s", name)
                self.context.count(name)
                self.dead_letter("line", 404)
                self.done()

        class Idle(Spout):
            def next_tuple(self):
                pass

        topology = Topology("odd", checkpoint_seconds=0.2)
        topology.spout("odd", Odd())
        topology.spout("idle", Idle())
    """
    cli.start("run", cli.write("app.py", app), "--name", "odd")
    worker_pids("odd")
    wait_for(lambda: (status := Run("odd").status())["dead_letters"] and status["components"][0]["counters"])
    tokens = Tokens.drawn()
    with serving_ui(tokens, port=0) as address:
        link = Link(address.link(tokens.operator))
        odd = link.ask("api/topologies/odd").json["components"][0]
        assert odd["counters"] == {r"caf\udce9.log": 1}
        assert r"Can't read caf\udce9.log" in [error["message"] for error in odd["last_errors"]]
        assert r'name="caf\\udce9.log"' in link.ask("metrics").text
        assert [letter["reason"] for letter in link.ask("api/topologies/odd/dead-letters").json] == ["404"]


def test_a_frozen_topology_does_not_spoil_the_scrape(cli, monkeypatch):
    job = cli.start("run", cli.write("app.py", APP), "--name", "own")
    worker_pids("own")
    monkeypatch.setattr("waterspout.web.topologies._PATIENCE_SECONDS", 0.1)
    coordinator, tokens = psutil.Process(job.pid), Tokens.drawn()
    with serving_ui(tokens, port=0) as address:
        link = Link(address.link(tokens.reader))
        coordinator.suspend()
        try:
            metrics, listed = link.ask("metrics").text, link.ask("api/topologies").json
        finally:
            coordinator.resume()
    assert 'waterspout_status{status="active",topology="own"}' in metrics
    assert "waterspout_component" not in metrics
    assert [one["name"] for one in listed] == ["own"]


def test_a_silent_cluster_does_not_hide_the_other_runs(monkeypatch):
    monkeypatch.setattr("waterspout.web.topologies._PATIENCE_SECONDS", 1)
    for name in ("remote", "stopped"):
        with RunFolder(name).held():
            pass
    folder, tokens = RunFolder("remote"), Tokens.drawn()
    # It accepts connections and never greets, as the kernel does for a frozen coordinator.
    with socket.create_server(("127.0.0.1", 0)) as silent, serving_ui(tokens, port=0) as address:
        write_record(folder.cluster, {"address": silent.getsockname(), "secret": "00", "tls": {}})
        listed = Link(address.link(tokens.reader)).ask("api/topologies").json
    assert [(one["name"], one["status"]) for one in listed] == [("remote", "recovering"), ("stopped", "failed")]


def test_the_command_binds_loopback_keeps_its_tokens_and_ends_quietly(cli, home):
    server = cli.start("ui", "--port", 0)
    operator, reader = links_of(server, 2)
    assert {each.laddr.ip for each in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
    assert reader.ask("api/topologies").json == []
    assert server.interrupt().stderr == ""
    assert stat.S_IMODE((home / ".ui-token").stat().st_mode) == 0o600
    assert (Tokens.kept().operator, Tokens.kept().reader) == (operator.token, reader.token)

    renewed, _ = links_of(cli.start("ui", "--port", 0, "--new-token"), 2)
    assert renewed.ask("", Authorization=f"Bearer {operator.token}").status == 401


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"version": 1, "token": ""}), '{"version": 2, "token": "a"}'])
def test_a_damaged_token_file_lets_nobody_in(home, content):
    Tokens.kept()
    (home / ".ui-token").write_text(content)
    with pytest.raises(WaterspoutError, match="--new-token"):
        Tokens.kept()


def test_a_port_that_is_taken(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(WaterspoutError, match=f"port {port}: Address already"),
            serving_ui(Tokens.drawn(), port=port),
        ):
            pass
        monkeypatch.setattr("waterspout.web.address.USUAL_PORTS", [port])
        with serving_ui(Tokens.drawn()) as address:
            assert Link(address.url).port != port


def test_answers_do_not_wait_for_acks():
    listener = listen("127.0.0.1", 0)
    with listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_dashboards_token_opens_that_dashboard_alone(tmp_path):
    def token_of(name):
        with serving_dashboard(tmp_path / "none.sqlite", name, port=0) as url:
            link = Link(url)
            assert [link.ask(path).status for path in ("api/traffic", "api/topologies", "metrics")] == [200, 404, 404]
            return link.token

    shop = token_of("shop")
    assert shop == token_of("shop") != token_of("blog")
    assert Tokens.kept().role_of(shop) is None


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("https://Example.com:443/a/b/", ("example.com", "https://example.com", "/a/b")),
        ("stats.example.com", ("stats.example.com", "http://stats.example.com", "")),
        ("http://[::1]:81/", ("::1", "http://[::1]:81", "")),
        ("https://bücher.example", ("xn--bcher-kva.example", "https://xn--bcher-kva.example", "")),
    ],
)
def test_public_urls(text, parts):
    assert PublicUrl.parse(text) == PublicUrl(*parts)


@pytest.mark.parametrize("text", ["/stats", "ftp://example.com", "http://a@example.com", "http://[", "a.example/{x}"])
def test_bad_public_urls(text):
    with pytest.raises(WaterspoutError, match="should look like"):
        PublicUrl.parse(text)
