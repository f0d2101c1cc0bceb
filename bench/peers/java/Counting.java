import java.io.Serializable;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.ObjLongConsumer;

/**
 * What the counting jobs share on both engines. Each counts keys: a word, or a day followed by a session.
 * Results are read from the keyed state once, at the end, which spares the peers all running updates.
 */
enum Counting {
    PVUV {
        void keys(String line, Consumer<String> out) {
            int session = line.indexOf('\t') + 1;
            int time = line.indexOf('\t', session) + 1;
            out.accept(line.substring(time, time + DAY_LENGTH).concat(line.substring(session, time - 1)));
        }

        synchronized void result(String key, long depth) {
            long[] day = days.computeIfAbsent(key.substring(0, DAY_LENGTH), unused -> new long[3]);
            day[0] += depth;
            day[1] += 1;
            day[2] = Math.max(day[2], depth);
        }
    },
    WORDCOUNT {
        void keys(String line, Consumer<String> out) {
            int start = 0;
            for (int end; (end = line.indexOf(' ', start)) >= 0; start = end + 1) {
                out.accept(line.substring(start, end));
            }
            out.accept(line.substring(start));
        }

        synchronized void result(String word, long count) {
            text.append(word).append(' ').append(count).append('\n');
        }
    };

    private static final int DAY_LENGTH = "2019-06-29".length();
    final Map<String, long[]> days = new HashMap<>();
    final StringBuilder text = new StringBuilder();

    abstract void keys(String line, Consumer<String> out);

    abstract void result(String key, long count);

    synchronized void print() {
        days.forEach((date, day) -> text.append(date + " " + day[0] + " " + day[1] + " " + day[2] + "\n"));
        System.out.print(text);
        System.out.flush();
    }

    /** Sends keys on with their counts: each at once, or summed by hand over `batchLines` lines before the shuffle. */
    static final class Combiner implements Serializable {
        private final Counting job;
        private final int batchLines;
        private final HashMap<String, long[]> counts = new HashMap<>();
        private int lines;

        Combiner(Counting job, String form) {
            this.job = job;
            this.batchLines = form.equals("batches") ? 100_000 : 1;
        }

        void add(String line, ObjLongConsumer<String> out) {
            if (batchLines == 1) {
                job.keys(line, key -> out.accept(key, 1));
                return;
            }
            job.keys(line, key -> counts.computeIfAbsent(key, unused -> new long[1])[0]++);
            if (++lines % batchLines == 0) {
                flush(out);
            }
        }

        void flush(ObjLongConsumer<String> out) {
            counts.forEach((key, count) -> out.accept(key, count[0]));
            counts.clear();
        }
    }
}
