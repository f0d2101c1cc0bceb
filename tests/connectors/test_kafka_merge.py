from itertools import accumulate
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from waterspout.connectors.kafka_merge import MESSAGE_OVERHEAD_BYTES, Merge


class Message(NamedTuple):
    partition: int
    offset: int
    time: int


MESSAGE_BYTES = MESSAGE_OVERHEAD_BYTES + len(Message._fields)
TIMES = st.lists(st.lists(st.integers(-1, 12), max_size=40), min_size=1, max_size=5)
FETCHES = st.lists(st.integers(1, 8), min_size=5, max_size=5)


def logs_of(times):
    return [[Message(index, *entry) for entry in enumerate(log)] for index, log in enumerate(times)]


def merged(times, fetches, room=10**6):
    """Reads each partition at its own pace, and checks that the merge neither sticks nor outgrows its room."""
    merge, unread, out, added = Merge(room * MESSAGE_BYTES), logs_of(times), [], 0
    for _ in range(3 * sum(map(len, times))):
        for partition, (log, count) in enumerate(zip(unread, fetches, strict=False)):
            if partition not in merge.paused:
                merge.add(partition, log[:count], [message.time for message in log[:count]])
                added += len(log[:count])
                del log[:count]
        out += merge.release({partition: len(log) for partition, log in enumerate(unread) if log})
        assert added - len(out) <= 2 * room + sum(fetches)
        if len(out) == sum(map(len, times)):
            break
    assert not merge.paused
    return out


@given(TIMES, FETCHES, st.integers(1, 100))
def test_every_message_leaves_once_in_its_partitions_order(times, fetches, room):
    out = merged(times, fetches, room)
    assert [[message for message in out if message.partition == index] for index in range(len(times))] == logs_of(times)


@given(TIMES, FETCHES, st.integers(1, 100))
def test_ordered_partitions_leave_in_time_order(times, fetches, room):
    out = merged([sorted(log) for log in times], fetches, room)
    assert [message.time for message in out] == sorted(time for log in times for time in log)


@given(TIMES, FETCHES)
def test_the_pace_of_reading_changes_nothing_but_the_order_of_exact_ties(times, fetches):
    times = [list(accumulate(log, max)) for log in times]

    def places(out):
        logs = ((message, times[message.partition]) for message in out)
        return [(m.time, (m.offset - log.index(m.time) + 0.5) / log.count(m.time)) for m, log in logs]

    assert places(merged(times, fetches)) == sorted(places(merged(times, [40] * 5)))


def test_a_millisecond_too_big_to_hold_is_spread_by_the_backlogs():
    out = merged([[7] * 3000, [7] * 1000], [20, 50], room=200)
    progress = [message.offset / (1000 if message.partition else 3000) for message in out]
    assert max(abs(done - index / 4000) for index, done in enumerate(progress)) < 0.01


def test_only_a_partition_with_a_backlog_is_waited_for():
    merge = Merge()
    merge.add("busy", ["a", "b"], [1, 2])
    assert merge.release({"behind": 1}) == []
    assert merge.holds("busy")
    assert merge.release({}) == ["a", "b"]
    assert not merge.holds("busy")
