"""Components as a streamparse user has them. The first argument names the class to run."""

import os
import sys

import pystorm


class Sentences(pystorm.ReliableSpout):
    def initialize(self, conf, context):
        self.sentences = list(conf["sentences"])

    def next_tuple(self):
        if self.sentences:
            sentence = self.sentences.pop()
            tasks = self.emit([sentence], tup_id=sentence, need_task_ids=True)
            self.log(f"sent to {tasks}")
        elif not self.unacked_tuples:
            os._exit(0)


class Split(pystorm.Bolt):
    auto_ack = False

    def initialize(self, conf, context):
        self.failed_once = False

    def process(self, tup):
        if tup.values.sentence == "fail once" and not self.failed_once:
            self.failed_once = True
            return self.fail(tup)
        for word in tup.values.sentence.split():
            self.emit([word], need_task_ids=True)
        self.report_metric("sentences", 1)
        return self.ack(tup)


class Batches(pystorm.BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([sum(tup.values[0] for tup in tups)], direct_task=self.storm_conf["target"], stream="sums")


class Broken(pystorm.Bolt):
    def process(self, tup):
        raise KeyError("no such thing")


globals()[sys.argv[1]]().run()
