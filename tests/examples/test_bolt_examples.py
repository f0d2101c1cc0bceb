import shutil

from tests.support import EXAMPLES, require


def test_resolve_hosts(cli):
    hosts = cli.write("hosts", "127.0.0.1\n\n127.0.0.2\n 127.0.0.1 \n")
    lines = cli("run", EXAMPLES / "resolve_hosts.py", "--", hosts).stdout.splitlines()
    assert sorted(lines) == ["127.0.0.1 127.0.0.1", "127.0.0.2 127.0.0.2"]


def test_ad_clicks(cli):
    views = cli.write("views", "a 2024-05-10T12:00:00\nb 2024-05-10T12:00:05\n")
    clicks = cli.write("clicks", "a 2024-05-10T12:00:20\nb 2024-05-10T12:01:06\n")
    lines = cli("run", EXAMPLES / "ad_clicks.py", "--name", "n", "--", views, clicks).stdout.splitlines()
    assert sorted(lines) == ["a clicked after 0:00:20", "b not clicked"]


def test_trending_words(cli):
    printed = cli("run", EXAMPLES / "trending_words.py", input="a b c d\nB c C\n").stdout
    assert printed.splitlines()[-1] == "[('c', 3), ('b', 2), ('a', 1)]"


def test_split_in_node(cli):
    require(shutil.which("node"), "Node.js is not installed")
    printed = cli("run", EXAMPLES / "multilang" / "split_in_node.py", "--", cli.write("text", "a b\nc\n")).stdout
    assert sorted(printed.split()) == ["a", "b", "c"]
