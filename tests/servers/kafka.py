"""A one-node Kafka cluster."""

import subprocess
import time
import uuid
from functools import cached_property

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.servers import programs
from tests.servers.process import Server, free_ports

PASSWORD = "kafka-s3cret"
SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller_port}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{host}:{port},SASL_PLAINTEXT://{host}:{sasl_port},CONTROLLER://127.0.0.1:{controller_port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_tester="{password}";
log.dirs={folder}/data
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=4194304
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=3000
"""


class Kafka(Server):
    """`address` is its bootstrap server. `sasl_address` asks for the user `tester` with `PASSWORD`.

    To run it in a network namespace of the test's own, give `prefix=["ip", "netns", "exec", NAME]`, and as `host`
    the address that other namespaces reach it by. The methods below are clients in the calling process.
    """

    ready_text = "Kafka Server started"

    def __init__(self, folder, *, host="127.0.0.1", prefix=(), quick_start=True):
        java = [*prefix, *programs.java("kafka", quick_start)]
        port, sasl_port, controller_port = free_ports(3)
        self.address, self.sasl_address = f"{host}:{port}", f"{host}:{sasl_port}"
        self.client_config = {"bootstrap.servers": self.address, "log_level": 0}
        ports = {"port": port, "sasl_port": sasl_port, "controller_port": controller_port}
        settings = folder / "kafka.properties"
        settings.write_text(SETTINGS.format(host=host, folder=folder, password=PASSWORD, **ports))
        format_storage = ["kafka.tools.StorageTool", "format", "-t", "d2F0ZXJzcG91dC10ZXN0cw", "-c", settings]
        subprocess.run([*java, *format_storage], check=True, capture_output=True)
        super().__init__(folder, [*java, "kafka.Kafka", settings])

    @cached_property
    def admin(self):
        return AdminClient(self.client_config | {"reconnect.backoff.max.ms": 200})

    def create_topic(self, partitions=1, name=None, **config):
        """Returns the topic's name, once every partition answers."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
        self.wait_for_partitions(name, partitions)
        return name

    def wait_for_partitions(self, topic, count):
        deadline = time.monotonic() + 30
        while True:
            asked = {TopicPartition(topic, index): OffsetSpec.latest() for index in range(count)}
            try:
                self.admin.list_topics(timeout=2)
                return [future.result() for future in self.admin.list_offsets(asked, request_timeout=2).values()]
            except KafkaException:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def produce(self, topic, values, *, partitions=None):
        """Deal the values in turn to these partitions, or to all."""
        producer = Producer(self.client_config | {"enable.idempotence": True, "queue.buffering.max.messages": 0})
        partitions = partitions or sorted(producer.list_topics(topic, timeout=60).topics[topic].partitions)
        for index, value in enumerate(values):
            producer.produce(topic, value, partition=partitions[index % len(partitions)])
        assert producer.flush(120) == 0

    def read(self, topic):
        """Every message that a `read_committed` reader sees now."""
        config = {"group.id": "reader", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = Consumer(self.client_config | config | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10})
        unfinished = set(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in unfinished])
        messages = []
        while unfinished:
            for message in consumer.consume(10_000, 0.02):
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    messages.append(message)
        consumer.close()
        return messages
