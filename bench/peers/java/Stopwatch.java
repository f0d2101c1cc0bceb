import java.util.concurrent.atomic.AtomicLong;

/** Times a job from its first record to its answer, for the rate after start-up. */
final class Stopwatch {
    private static final AtomicLong startedNanos = new AtomicLong();

    static void start() {
        startedNanos.compareAndSet(0, System.nanoTime());
    }

    /** Ends the process at once: an orderly shutdown of the cluster is no part of the job. */
    static void reportAndHalt() {
        System.err.println("figure working_seconds " + (System.nanoTime() - startedNanos.get()) / 1e9);
        Runtime.getRuntime().halt(0);
    }
}
