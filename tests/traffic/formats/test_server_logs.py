"""The logs that servers write: common and combined, W3C, AWS, JSON, and those that --format describes."""

import json

import pytest

from tests.traffic.formats.reading import FIREFOX, read
from waterspout import WaterspoutError

STAMP = "[10/May/2024:12:00:01 +0000]"


def combined(head="192.0.2.1 - -", request="GET /a HTTP/1.1", tail=f' "-" "{FIREFOX}"'):
    return f'{head} {STAMP} "{request}" 200 512{tail}'


@pytest.mark.parametrize(
    ("head", "client", "site"),
    [
        ("192.0.2.1 - ann", "192.0.2.1", None),
        ("192.0.2.1 - Ann Lee", "192.0.2.1", None),
        ('192.0.2.1 - ""', "192.0.2.1", None),
        ("dsl-7.example.net - Ann Lee", "dsl-7.example.net", None),
        ("192.0.2.1:50123 - -", "192.0.2.1", None),
        ("2001:DB8::1 - -", "2001:db8::1", None),
        ("[2001:db8::1]:50123 - -", "2001:db8::1", None),
        ("::ffff:192.0.2.1 - -", "192.0.2.1", None),
        ("192.0.2.1, 10.0.0.1,10.0.0.2 - -", "192.0.2.1", None),
        ("unknown, 192.0.2.1 - -", "192.0.2.1", None),
        ("192.0.2.1, 10.0.0.1 10.0.0.2 - -", "192.0.2.1", None),
        ("- 10.0.0.2 - -", "10.0.0.2", None),
        ("Shop.Example:443 192.0.2.1 - -", "192.0.2.1", "shop.example"),
        ("shop.example 2001:db8::1, 10.0.0.1 - ann", "2001:db8::1", "shop.example"),
        ("localhost:80 dsl-7.example.net - -", "dsl-7.example.net", "localhost"),
        ("10.0.0.9:80 192.0.2.1 - -", "192.0.2.1", ""),
        ("May 10 12:00:01 web1 nginx[71]: 192.0.2.1 - -", "192.0.2.1", None),
    ],
)
def test_what_comes_before_the_time(head, client, site):
    for result in read(combined(head)), read(combined(head), combined(), combined()):
        assert (result["client"][0], result["site"][0], result["agent"][0]) == (client, site, FIREFOX)


@pytest.mark.parametrize(
    ("extras", "client"),
    [
        (' "198.51.100.7"', "198.51.100.7"),
        (' "198.51.100.7:50123, 10.0.0.1" 0.003', "198.51.100.7"),
        (' "2001:db8::7"', "2001:db8::7"),
        (" 198.51.100.7, 10.0.0.1", "198.51.100.7"),
        (" 198.51.100.7", "198.51.100.7"),
        (' 0.003 "shop.example" "198.51.100.7"', "198.51.100.7"),
        (' rt=0.1 ua="10.0.0.5" xff="198.51.100.7"', "198.51.100.7"),
        (' "-"', "192.0.2.1"),
        (' "unknown"', "192.0.2.1"),
        (' "127.0.0.1:9000"', "192.0.2.1"),
        (' "12:00:01"', "192.0.2.1"),
        (' 41 "web@docker" "http://172.17.0.3:80" 2ms', "192.0.2.1"),
        (" 418 0.002 [default-shop-80] [] 10.2.0.5:8080 512 0.002 200 5f1c", "192.0.2.1"),
        (' "x"' * 100, "192.0.2.1"),
        (" ", "192.0.2.1"),
    ],
)
def test_what_comes_after_the_agent(extras, client):
    line = combined() + extras
    for result in read(line), read(line, combined(), combined()):
        assert (result["client"][0], result["agent"][0]) == (client, FIREFOX)


def test_common_lines_record_no_agent():
    result = read(
        combined(tail=""), combined(tail=" 1500"), combined(tail=' "198.51.100.7"'), combined(tail=' "-" "-"')
    )
    assert result["agent"] == result["referrer"] == [None, None, None, ""]
    assert result["client"] == ["192.0.2.1", "192.0.2.1", "198.51.100.7", "192.0.2.1"]


@pytest.mark.parametrize(
    ("request_line", "method", "target"),
    [
        ("HEAD /a?b=1 HTTP/2.0", "HEAD", "/a?b=1"),
        ("GET /two words HTTP/1.1", "GET", "/two words"),
        ("GET /old", "GET", "/old"),
        ("GET http://elsewhere.example HTTP/1.1", "GET", "/"),
        ("OPTIONS * HTTP/1.1", "OPTIONS", "*"),
        (r"GET /\"q\"\\\xe4 HTTP/1.1", "GET", "/%22q%22%5C%E4"),
        *((junk, "", "") for junk in ("-", "", r"\x16\x03\x01", "GET", "hello there")),
    ],
)
def test_requests(request_line, method, target):
    (hit,) = read(combined(request=request_line)).hits
    assert (hit["method"], hit["target"], hit["site"]) == (method, target, None)


def test_a_cut_line_is_rejected_wherever_it_is_cut():
    line = combined(tail=f' "https://a.example/" "{FIREFOX}"')
    # What is left of a line that is cut right after its size or referrer is a common line.
    whole = {
        *range(line.index("512") + 1, line.index("512") + 5),
        *range(line.index('/" "') + 2, line.index('/" "') + 4),
    }
    cut = [line[:end] for end in range(1, len(line)) if end not in whole]
    cut += [line[start:] for start in range(len("192.0.2.1"), len(line) - 1)]
    glued = [line[:end] + line for end in range(line.index("[") + 1, len(line) + 1)]
    glued.append(line.replace("512 ", "512"))
    result = read(*cut, *glued, *[line] * 5)
    assert result.rejected == list(range(1, len(cut) + len(glued) + 1))


def test_visitor_may_be_a_column_of_an_access_log():
    result = read(combined("192.0.2.1 - ann"), combined(), visitor="remote_user")
    assert (result["visitor"], result["tracking"]) == (["ann", None], [False, False])
    assert read(combined(), visitor="ip")["visitor"] == read(combined(), visitor="1")["visitor"] == ["192.0.2.1"]


@pytest.mark.parametrize("block_lines", [1, 2, 100])
def test_w3c_fields_change_mid_file(block_lines):
    result = read(
        "#Software: Microsoft Internet Information Services 10.0",
        "#Fields: date time c-ip cs-uri-stem cs-uri-query cs(User-Agent) sc-status X-Forwarded-For",
        '2024-05-10 23:00:00 10.0.0.1 /a q="x Lynx/2+(Linux) 200 192.0.2.1,+10.0.0.2',
        "2024-05-10 23:00:01 10.0.0.1 /a - Lynx/2+(Linux) 200",
        "#Fields: sc-status cs-uri-stem c-ip time date",
        "404 /b fe80::1%12 23:00:02.5 2024-05-10",
        tz="Europe/Berlin",
        block_lines=block_lines,
    )
    assert (result.clocks, result.rejected) == (["2024-05-11 01:00:00", "2024-05-11 01:00:02"], [4])
    assert (result["client"], result["agent"]) == (["192.0.2.1", "fe80::1"], ["Lynx/2 (Linux)", None])
    assert (result["target"], result["status"]) == (['/a?q="x', "/b"], [200, 404])


def test_cloudfront_encodes_twice():
    (hit,) = read(
        "#Fields: date time x-edge-location c-ip cs(Host) cs-uri-stem cs(User-Agent) x-host-header",
        "2024-05-10\t12:00:01\tFRA\t192.0.2.1\td1.cloudfront.net\t/a%2520b\tBot/1%2520(+http://b.example)\tshop.example",
    ).hits
    assert (hit["target"], hit["agent"], hit["site"]) == ("/a%20b", "Bot/1 (+http://b.example)", "shop.example")


def test_load_balancers():
    start = "2024-05-10T12:00:01.000001Z lb"
    alb = read(
        f'h2 {start} 2001:db8::1:443 - -1 -1 -1 503 - 1 2 "GET https://shop.example:443/a?b HTTP/2.0" "a \\"b\\"" - -',
        f'http {start} 192.0.2.1:1 - -1 -1 -1 400 - 0 2 "- http://lb.example:80- -" "-" - -',
        f'http {start} 192.0.2.1:1 - -1 -1 -1 400 - 0 2 "GET http://lb.exa',
    )
    assert (alb["client"], alb["status"], alb.rejected) == (["2001:db8::1", "192.0.2.1"], [503, 400], [3])
    assert (alb["target"], alb["site"][0]) == (["/a?b", ""], "shop.example")
    elb = read(
        f'{start} 192.0.2.1:1 10.0.0.1:80 0.1 0.1 0.1 - - 82 305 "- - - " "-" - -',
        f'{start} 192.0.2.1:1 10.0.0.1:80 0.1 0.1 0.1 200 200 0 29 "GET http://shop.example:80/ HTTP/1.1"',
    )
    assert (elb["method"], elb["status"]) == (["", "GET"], [0, 200])


def test_s3_neither_escapes_quotes_nor_quotes_dashes():
    start = f"0a1b shop {STAMP} 192.0.2.1 - 3E57"
    result = read(
        f'{start} REST.GET.OBJECT a "GET /a HTTP/1.1" 304 - - 9 7 - "-" ""Quoted/1.0" agent" - x=',
        f"{start} REST.COPY.OBJECT_GET a - 200 - - 9 - - - - - x=",
    )
    assert (result["method"], result["status"], result["agent"][1]) == (["GET", ""], [304, 200], "")
    assert result["agent"][0].startswith('"Quoted/1.0')


@pytest.mark.parametrize(
    "keys",
    [
        "time_local remote_addr request_method request_uri status http_user_agent",
        "@timestamp clientIp method url statusCode userAgent",
        "Time IP Verb Path Status User-Agent",
        "ts remote_ip http_method uri response_status agent",
    ],
)
@pytest.mark.parametrize("copies", [1, 100])
def test_json_keys_in_their_usual_spellings(keys, copies):
    line = dict(zip(keys.split(), [STAMP[1:-1], "192.0.2.1", "GET", "/é?a&b", 200, FIREFOX], strict=True))
    hit = read(*[json.dumps(line | {"request_time": 0.25, "upstream_addr": "10.0.0.1:80"})] * copies).hits[-1]
    assert [hit[name] for name in ("time", "client", "method", "target", "status", "agent")] == [
        *(1715342401, "192.0.2.1", "GET", "/é?a&b", 200, FIREFOX)
    ]


def test_odd_json_lines_among_ordinary_ones():
    def line(more="", request='"GET /a HTTP/1.1"'):
        return f'{{"time":1715342401,"remote_addr":"10.0.0.1","request":{request},"status":"200"{more}}}'

    odd = [line(',"http_x_forwarded_for":"192.0.2.1, 10.0.0.2"'), line(request=r'"GET /\xE4\x22 HTTP/1.1"')]
    odd += [line(request=r'"GET /\ud800 HTTP/1.1"'), line(',"n":' + "9" * 5000), line(request='"/bare"') + ","]
    bad = [line()[:-9], line() + line(), "[1]", '{"a":' * 50_000, '{"time":1715342401,"msg":"started"}', "{}"]
    result = read(*[line()] * 1001, *odd, *bad, *[line()] * 1000)
    assert result.rejected == list(range(1007, 1013))
    assert result["client"][1000:1003] == ["10.0.0.1", "192.0.2.1", "10.0.0.1"]
    assert result["target"][1001:1006] == ["/a", "/%E4%22", "/?", "/a", "/bare"]


@pytest.mark.parametrize("copies", [1, 50])
def test_caddy_through_its_versions(copies):
    def line(headers=(), **request):
        request |= {"method": "GET", "uri": "/", "headers": {"User-Agent": [FIREFOX], **dict(headers)}}
        return json.dumps({"ts": 1715342401.5, "request": request, "status": 200, "resp_headers": {"Host": ["x"]}})

    lines = [
        '{"level":"info","ts":1715342400.1,"msg":"admin endpoint started","address":"localhost:2019"}',
        line(remote_addr="[2001:db8::1]:50001"),
        line({"Status": ["500"], "Client-Ip": ["10.9.9.9"]}, remote_ip="192.0.2.2"),
        line(remote_ip="10.0.0.1", client_ip="192.0.2.3"),
        line({"X-Forwarded-For": ["192.0.2.4, 10.0.0.2"], "User-Agent": []}, remote_ip="10.0.0.1"),
    ]
    result = read(*lines * copies)
    assert set(result["status"]) == {200}
    assert result["client"] == ["2001:db8::1", "192.0.2.2", "192.0.2.3", "192.0.2.4"] * copies
    assert (result["agent"], result["site"]) == ([FIREFOX, FIREFOX, FIREFOX, ""] * copies, [None] * 4 * copies)


CUSTOM = f'shop.example {STAMP} 200 "GET /a?b=1 HTTP/1.1" "{FIREFOX}" 192.0.2.1, 10.0.0.2 10.0.0.1'
NGINX = '$host [$time_local] $status "$request" "$http_user_agent" $http_x_forwarded_for $remote_addr'
APACHE = r"%v %t %>s \"%m %U%q %H\" \"%{User-agent}i\" %{X-Forwarded-For}i %a"


@pytest.mark.parametrize(
    ("format", "line"),
    [
        (NGINX, CUSTOM),
        (f"log_format main '{NGINX[:20]}'  # site and time\n    '{NGINX[20:]}';", CUSTOM),
        (f"'{NGINX[:20]}' '{NGINX[20:]}'", CUSTOM),
        (f'LogFormat "{APACHE}" proxied', CUSTOM),
        (APACHE, CUSTOM),
        (APACHE.replace("\\", ""), CUSTOM),
        (
            r'"%{%d.%m.%y}t\t%{%T}t.%{msec_frac}t\t%V\t%h\t%r\t%s\t%{User-Agent}i"',
            f"10.05.24\t12:00:01.250\tshop.example\t192.0.2.1\tGET /a?b=1 HTTP/1.1\t200\t{FIREFOX}",
        ),
        (
            "${msec} $remote_addr:$remote_port $scheme://$host$uri$is_args$args $http_user_agent $status",
            f"1715342401.250 192.0.2.1:50123 https://shop.example/a?b=1 {FIREFOX} 200",
        ),
        (
            """log_format j escape=json '{"w":"$time_iso8601","a":"$remote_addr","h":"$host",' """
            """'"r":"$request_uri","s":$status,"b":"$http_user_agent"}';""",
            f'{{"w":"2024-05-10T12:00:01+00:00","a":"192.0.2.1","h":"shop.example","r":"/a?b=1","s":200,"b":"{FIREFOX}"}}',
        ),
    ],
)
def test_format_strings_as_configs_have_them(format, line):
    result = read("junk", line, format=format)
    assert result.rejected == [1]
    assert [result[name][0] for name in ("time", "site", "client", "target", "status", "agent")] == [
        *(1715342401, "shop.example", "192.0.2.1", "/a?b=1", 200, FIREFOX)
    ]


def test_a_cookie_can_be_the_visitor():
    assert read(f"{STAMP} abc", format="%t %{SID}C", visitor="cookie_sid")["visitor"] == ["abc"]


def test_a_format_that_fits_no_line_is_an_error():
    with pytest.raises(WaterspoutError, match=r"(?s)fits --format.*192\.0\.2\.1"):
        read(combined(), format=NGINX)
