import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Spliterator;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.LongAdder;
import org.apache.storm.Config;
import org.apache.storm.DaemonConfig;
import org.apache.storm.LocalCluster;
import org.apache.storm.policy.WaitStrategyPark;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;

/**
 * StormJobs pvuv|wordcount rows|batches FILE, or StormJobs tracked TUPLES.
 * One worker, so nothing is serialised, with batched queues and sampled metrics. Only `tracked` has an acker.
 */
public final class StormJobs {
    private static final int READERS = 2;
    private static final CountDownLatch finished = new CountDownLatch(1);
    private static long acked;
    private static final LongAdder sum = new LongAdder();

    public static void main(String[] args) throws Exception {
        TopologyBuilder builder = new TopologyBuilder();
        if (args[0].equals("tracked")) {
            builder.setSpout("numbers", new Numbers(Long.parseLong(args[1])));
            builder.setBolt("relay", new Relay()).localOrShuffleGrouping("numbers");
            builder.setBolt("sum", new Sum()).localOrShuffleGrouping("relay");
            run(builder, 1);
            System.out.println("acked " + acked + "\nsum " + sum);
        } else {
            Counting job = Counting.valueOf(args[0].toUpperCase());
            builder.setSpout("keys", new Keys(args[2], new Counting.Combiner(job, args[1])), READERS);
            builder.setBolt("count", new Count(job)).fieldsGrouping("keys", new Fields("key"));
            run(builder, 0);
            job.print();
        }
        Stopwatch.reportAndHalt();
    }

    private static void run(TopologyBuilder builder, int ackers) throws Exception {
        Config config = new Config();
        config.setNumAckers(ackers);
        config.setNumEventLoggers(0);
        config.setMaxSpoutPending(5_000);
        config.setStatsSampleRate(0.0005);
        config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, ackers == 0 ? 1_000 : 100);
        config.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        // The default waits spin, which starves the working threads when there are few cores.
        for (String wait : new String[] {"spout", "bolt", "backpressure"}) {
            config.put("topology." + wait + ".wait.strategy", WaitStrategyPark.class.getName());
            config.put("topology." + wait + ".wait.park.microsec", 100);
        }
        new LocalCluster.Builder()
            .withSupervisors(1)
            .withDaemonConf(DaemonConfig.SUPERVISOR_MONITOR_FREQUENCY_SECS, 1)
            .withDaemonConf(DaemonConfig.NIMBUS_MONITOR_FREQ_SECS, 1)
            .build()
            .submitTopology("job", config, builder.createTopology());
        finished.await();
    }

    /** Reads half of the file and finds the keys itself, which saves a hop. A count of 0 marks its end. */
    static final class Keys extends BaseRichSpout {
        private final String path;
        private final Counting.Combiner combiner;
        private transient SpoutOutputCollector collector;
        private transient Spliterator<String> lines;
        private long emitted;
        private boolean ended;

        Keys(String path, Counting.Combiner combiner) {
            this.path = path;
            this.combiner = combiner;
        }

        public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
            try {
                Spliterator<String> second = Files.lines(Path.of(path)).spliterator();
                Spliterator<String> first = second.trySplit();
                lines = context.getThisTaskIndex() == 0 ? first : second;
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }

        public void activate() {
            Stopwatch.start();
        }

        public void nextTuple() {
            // Storm puts a spout that emitted nothing to sleep, so read on until something has left.
            long before = emitted;
            while (!ended && emitted == before) {
                if (lines == null || !lines.tryAdvance(line -> combiner.add(line, this::emit))) {
                    combiner.flush(this::emit);
                    ended = true;
                }
            }
            if (ended) {
                // Repeated, since under back pressure Storm can hold a batch's tail until more follows.
                emit("", 0);
                Utils.sleep(1);
            }
        }

        private void emit(String key, long count) {
            emitted++;
            collector.emit(new Values(key, count));
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("key", "count"));
        }
    }

    static final class Count extends BaseBasicBolt {
        private final Counting job;
        private final HashMap<String, long[]> counts = new HashMap<>();
        private final HashSet<Integer> endedReaders = new HashSet<>();

        Count(Counting job) {
            this.job = job;
        }

        public void execute(Tuple tuple, BasicOutputCollector collector) {
            long seen = tuple.getLong(1);
            if (seen > 0) {
                counts.computeIfAbsent(tuple.getString(0), unused -> new long[1])[0] += seen;
            } else if (endedReaders.add(tuple.getSourceTask()) && endedReaders.size() == READERS) {
                counts.forEach((key, count) -> job.result(key, count[0]));
                finished.countDown();
            }
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    static final class Numbers extends BaseRichSpout {
        private final long total;
        private transient SpoutOutputCollector collector;
        private long emitted;

        Numbers(long total) {
            this.total = total;
        }

        public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector collector) {
            this.collector = collector;
        }

        public void activate() {
            Stopwatch.start();
        }

        public void nextTuple() {
            if (emitted < total) {
                Long number = emitted++;
                collector.emit(new Values(number), number);
            }
        }

        public void ack(Object id) {
            if (++acked == total) {
                finished.countDown();
            }
        }

        public void fail(Object id) {
            throw new IllegalStateException("tuple " + id + " failed");
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("number"));
        }
    }

    static final class Relay extends BaseBasicBolt {
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            collector.emit(new Values(tuple.getLong(0) + 1));
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("number"));
        }
    }

    static final class Sum extends BaseBasicBolt {
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            sum.add(tuple.getLong(0));
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }
}
