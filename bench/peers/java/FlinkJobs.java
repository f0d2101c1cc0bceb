import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.core.fs.Path;
import org.apache.flink.runtime.state.VoidNamespace;
import org.apache.flink.runtime.state.VoidNamespaceSerializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.legacy.io.TextInputFormat;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** FlinkJobs pvuv|wordcount rows|batches FILE: DataStream in streaming mode, heap state, no checkpoints. */
public final class FlinkJobs {
    public static void main(String[] args) throws Exception {
        Counting job = Counting.valueOf(args[0].toUpperCase());
        var env = StreamExecutionEnvironment.createLocalEnvironment(Runtime.getRuntime().availableProcessors());
        env.getConfig().enableObjectReuse();
        // Unlike FileSource's line format, this one splits a single file among the readers.
        env.readFile(new TextInputFormat(new Path(args[2])), args[2])
            .transform("keys", Types.TUPLE(Types.STRING, Types.LONG), new Keys(new Counting.Combiner(job, args[1])))
            .keyBy(pair -> pair.f0, Types.STRING)
            .transform("count", Types.VOID, new Count(job));
        env.execute();
        job.print();
        Stopwatch.reportAndHalt();
    }

    static final class Keys extends AbstractStreamOperator<Tuple2<String, Long>>
            implements OneInputStreamOperator<String, Tuple2<String, Long>> {
        private final Counting.Combiner combiner;
        private transient StreamRecord<Tuple2<String, Long>> reused;

        Keys(Counting.Combiner combiner) {
            this.combiner = combiner;
        }

        @Override
        public void processElement(StreamRecord<String> line) {
            if (reused == null) {
                reused = new StreamRecord<>(new Tuple2<>());
                Stopwatch.start();
            }
            combiner.add(line.getValue(), this::emit);
        }

        @Override
        public void finish() {
            combiner.flush(this::emit);
        }

        private void emit(String key, long count) {
            reused.getValue().setFields(key, count);
            output.collect(reused);
        }
    }

    static final class Count extends AbstractStreamOperator<Void>
            implements OneInputStreamOperator<Tuple2<String, Long>, Void> {
        private final ValueStateDescriptor<Long> descriptor = new ValueStateDescriptor<>("count", Types.LONG);
        private final Counting job;
        private transient ValueState<Long> count;

        Count(Counting job) {
            this.job = job;
        }

        @Override
        public void open() {
            count = getRuntimeContext().getState(descriptor);
        }

        @Override
        public void processElement(StreamRecord<Tuple2<String, Long>> pair) throws Exception {
            Long before = count.value();
            count.update(pair.getValue().f1 + (before == null ? 0 : before));
        }

        @Override
        public void finish() throws Exception {
            this.<String>getKeyedStateBackend().applyToAllKeys(
                VoidNamespace.INSTANCE, VoidNamespaceSerializer.INSTANCE, descriptor,
                (key, state) -> job.result(key, state.value()));
        }
    }
}
