"""What holds for every format."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.formats import FORMATS, requests
from tests.traffic.formats.reading import read
from waterspout import WaterspoutError

VIEWS = list(requests(120))
NOISE = ['"', '""', "\\", "\t", " ", ",", ";", "[", "]", "{", "}", ":", "#", "é", "\0", "\r", "x^", "%", "-", "9"]


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_back_what_was_written(name):
    format = FORMATS[name]
    result = read(format.text(VIEWS), format=format.option)
    assert [time - view.time.timestamp() for time, view in zip(result["time"], VIEWS, strict=True)] == pytest.approx(
        [-0.5] * len(VIEWS), abs=0.501
    )
    if name.startswith("tracking"):
        assert result["visitor"] == [view.session for view in VIEWS]
    else:
        found = [(hit["client"], hit["agent"], hit["method"], hit["target"], hit["status"]) for hit in result.hits]
        assert found == [(view.client, view.agent, "GET", view.target, 200) for view in VIEWS]


def damaged(line, draw):
    at = draw.randrange(len(line))
    return draw.choice([line[:at], line[at:], line[:at] + draw.choice(NOISE) + line[at:], line[:at] + line[at + 1 :]])


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("seed", range(2))
def test_damaged_lines_read_alike_in_any_order_and_blocks(name, seed):
    format, draw = FORMATS[name], random.Random(f"{name} {seed}")
    lines = [damaged(format.line(view), draw) if draw.random() < 0.45 else format.line(view) for view in VIEWS]

    def outcome(lines, block_lines):
        lines = [*format.header.splitlines(), *lines, ""]
        result = read(*lines, format=format.option, date_order="dmy", block_lines=block_lines)
        return sorted(map(repr, result.hits)), sorted(lines[number - 1] for number in result.rejected)

    hits, rejected = outcome(lines, 1000)
    assert len(hits) + len(rejected) == sum(bool(line.strip(' \t,;"]')) and line[0] != "#" for line in lines)
    assert outcome(draw.sample(lines, len(lines)), draw.randint(15, 50)) == (hits, rejected)


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from([*NOISE, "time", "ip", "1561806080", '"time":', "#Fields: "])).map("".join)))
def test_any_text_is_read_or_refused_clearly(lines):
    try:
        result = read(*lines)
    except WaterspoutError as error:
        assert "known" in str(error)
    else:
        assert len(result.hits) + len(result.rejected) <= len(lines)
