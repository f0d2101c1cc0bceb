"""A client for the server, a topology to look at, and a real nginx."""

import http.client
import json
import re
import signal
import textwrap
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.servers.process import Server, free_ports
from tests.servers.programs import program

MARKUP = "</script><img src=x onerror=alert(1)><b id=injected>"
SLOW_BOLT = 'slow <i>"one"/?#%'
BROWSER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"

APP = f"""
    import time
    from waterspout import Bolt, Spout, Topology

    class Numbers(Spout):
        outputs = ("number", "text")

        def next_tuple(self):
            number = self.state["last"] = self.state.get("last", 0) + 1
            self.emit(number, {MARKUP!r}, id=number)
            self.context.gauge("lag", 7)

    class Slow(Bolt):
        outputs = {{"default": ("number",), "never": ("nothing",)}}
        on_error = "skip"

        def execute(self, tup):
            time.sleep(0.02)
            if tup.number == 3:
                raise ValueError("secret " + tup.text)
            self.log.info("saw %s %s", tup.number, tup.text)
            self.context.count('odd "name"\\n', 2)
            self.emit(tup.number)

    class Sink(Bolt):
        def execute(self, tup):
            self.keyed[tup.number] = True

    topology = Topology("numbers", max_pending=5, checkpoint_seconds=0.2)
    topology.spout("numbers", Numbers())
    topology.bolt({SLOW_BOLT!r}, Slow()).shuffle("numbers")
    topology.bolt("constructor", Sink(), tasks=4).fields({SLOW_BOLT!r}, "number")
"""


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.text)


class Link:
    """One of the links that a server printed."""

    def __init__(self, url):
        self.url = url
        self.base, _, self.token = url.partition("?token=")
        self.port = urlsplit(url).port

    def ask(self, path, body=None, method=None, **headers):
        """Sends the token as a bearer's, unless `Authorization` is given."""
        url = urlsplit(self.base)
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        connection = http.client.HTTPConnection(url.hostname, url.port, timeout=60)
        try:
            sent = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
            connection.request(method or ("GET" if body is None else "POST"), url.path + path, body, sent)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode(errors="replace"))
        finally:
            connection.close()


def links_of(server, count):
    """Waits until a command has printed its links."""

    def printed():
        found = re.findall(r"http\S+\?token=\w+", server.stdout + server.stderr)
        return len(found) >= count and found

    return [Link(url) for url in server.until(printed, "its links")]


def access_line(time, path="/", client="192.0.2.1", referrer="-", agent=BROWSER_AGENT, status=200, site=None):
    line = f'{client} - - [{time:%d/%b/%Y:%H:%M:%S} +0000] "GET {path} HTTP/1.1" {status} 5 "{referrer}" "{agent}"\n'
    return f"{site}:443 {line}" if site else line


class Nginx(Server):
    ready_text = "OS: "

    def __init__(self, folder, locations, port=None):
        self.port = port or free_ports(1)[0]
        self.access_log = folder / "access.log"
        temporary = "".join(f"{kind}_temp_path temp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        config = f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr notice;
            events {{}}
            http {{ {temporary} access_log access.log; server {{ listen 127.0.0.1:{self.port}; {locations} }} }}
        """
        (folder / "nginx.conf").write_text(textwrap.dedent(config))
        nginx = program("nginx", "nginx", "/usr/sbin")
        super().__init__(folder, [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])

    def rotate(self):
        """As logrotate does."""
        self.access_log.rename(self.access_log.with_suffix(".log.1"))
        self.process.send_signal(signal.SIGUSR1)
