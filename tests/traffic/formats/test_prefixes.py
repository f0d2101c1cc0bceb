"""What collectors and grep put before the lines of an access log."""

import re

import pytest

from tests.traffic.formats.reading import read
from tests.traffic.formats.test_server_logs import combined

HEADS = [
    *("192.0.2.1 - -", "192.0.2.1 - Ann Lee", "192.0.2.1:50123 - -", "192.0.2.1, 10.0.0.1 10.0.0.2 - -"),
    *("2001:db8::1 - -", "2001:db8:: - -", "2a00:1:2:3:4:5:6:7 - ann", "::1 - -", "::ffff:192.0.2.1 - -"),
    *("fe80::1%eth0 - -", "[2001:db8::1]:50123 - -", "dsl-7.example.net - -", "localhost - ann", "192.0.2.x - -"),
    *("shop.example:443 192.0.2.1 - -", "shop.example 2001:db8::1 - -", "shop.example dsl-7.example.net - -"),
    *("192.0.2.1 shop.example:8080 -", "192.0.2.1 shop.example - -", "unknown, 192.0.2.1 - -", "- 10.0.0.2 - -"),
    *("- dsl-7.example.net - -", "unknown, unknown - -"),
]


@pytest.mark.parametrize(
    "prefix",
    [
        *("nginx-1 | ", "web-1  | ", "\x1b[36mweb_1  |\x1b[0m ", "\x1b[36mweb-1  | \x1b[0m", "web.1.x7@node    | "),
        *("2024-05-13T10:00:01.123456789Z ", "web-1  | 2024-05-13T10:00:01.1Z ", "2024-05-13 10:00:01 "),
        *("2024-05-13T10:00:01.1+02:00 stdout F ", "[pod/web-1/nginx] 2024-05-13T10:00:01Z "),
        *("access.log.1:", "/var/log/a.log.2.gz:17:", "17:", "0.log:2024-05-13T10:00:01Z stderr F "),
        *("May  3 10:00:01 web1 nginx[71]: ", "May 13 10:00:01.123456 nginx: ", "syslog.1:May 13 10:00:01 a b: "),
        *("2024-05-13T10:00:01+0000 web1 nginx[71]: ", "Mon 2024-05-13 10:00:01 UTC web1 nginx[71]: "),
        *("1715594401.123456 web1 nginx[71]: ", "[  812.345678] web1 nginx[71]: ", "<190>May 13 10:00:01 a nginx: "),
        *("<190>1 2024-05-13T10:00:01Z web1 nginx 71 - - ", "May 13 10:00:01 10.0.0.5 compose[7]: web-1  | "),
    ],
)
def test_a_prefix_makes_no_difference(prefix):
    # A line number passes for the first group of an IPv6 address.
    heads = [head for head in HEADS if not (prefix.endswith("17:") and re.match("[0-9a-f]*:", head))]
    clean = read(*map(combined, heads))
    assert len(clean.hits) == len(heads)
    assert read(*(prefix + combined(head) for head in heads)).hits == clean.hits


@pytest.mark.parametrize(
    "prefix", ["pod nginx ", "INFO - ", "web1: ", "10:00:01 ", "     3 ", "7\t", "access.log-", "a > b > "]
)
def test_a_line_whose_client_cannot_be_told_is_rejected(prefix):
    result = read(prefix + combined(), combined(), combined())
    assert (result.rejected, result["client"]) == ([1], ["192.0.2.1"] * 2)


@pytest.mark.parametrize(
    "client",
    [
        *("unix:", "unix:/run/a.sock", "9f86d081", "sha1:abcd", "q1w_e==", "pc7", "ip-10.0.0.1", "host-1.2.3.4"),
        *("2001:db8:x:x::", "1:2:3:4:5:6:7:8", "1234:5678::1", "100::1", "3001:db8::1", "2001:db8::/48", "2001:db8"),
    ],
)
def test_odd_clients_stay_whole(client):
    assert read(combined(f"{client} - -"), combined(f"{client} - ann"))["client"] == [client] * 2


@pytest.mark.parametrize("first", ["garbage", "_hidden"])
def test_a_forwarded_list_may_begin_with_any_word(first):
    assert read(combined(f"{first}, 192.0.2.1 - -"))["client"] == [first]
