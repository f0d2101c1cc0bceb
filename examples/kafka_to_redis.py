"""Counts the views of each question in Redis, exactly once, from a page log in Kafka.

Each message is a line of tab-separated columns: time, visitor and URL. A view of
/question?qid=42&source=search adds 1 to the key views_42.

    waterspout run examples/kafka_to_redis.py --name views -- localhost:9092 page-log redis://localhost
"""

import argparse
from urllib.parse import parse_qsl, urlsplit

from waterspout import Bolt, Topology
from waterspout.connectors import KafkaSpout, RedisCounter


class QuestionViews(Bolt):
    outputs = {"qid": str}
    on_error = "skip"

    def __init__(self, page: str, source: str) -> None:
        self.page, self.source = page, source

    def execute(self, tup):
        _time, _visitor, address, *_ = tup.line.rstrip("\r\n").split("\t")
        url = urlsplit(address)
        if url.path == self.page:
            query = dict(parse_qsl(url.query))
            if query.get("source") == self.source:
                self.emit(query.get("qid"))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("servers")
parser.add_argument("topic")
parser.add_argument("redis_url")
parser.add_argument("--page", default="/question")
parser.add_argument("--source", default="search")
parser.add_argument("--until-end", action="store_true", help="stop at the end of the topic")
args = parser.parse_args()

topology = Topology("question-views", workers=2)
topology.spout("log", KafkaSpout(args.servers, args.topic, fields="line", follow=not args.until_end), parallelism=2)
topology.bolt("views", QuestionViews(args.page, args.source), parallelism=2).local_or_shuffle("log")
topology.bolt("count", RedisCounter(args.redis_url, key="views_{qid}"), parallelism=2).fields("views", "qid")
