import java.net.*;
import java.nio.ByteBuffer;
import java.nio.channels.*;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;

/** Each check leans on something that the JVM asks of Linux. */
public class Threads {
    static final ExecutorService pool = Executors.newCachedThreadPool();

    static void same(Object actual, Object expected) {
        if (!actual.equals(expected)) throw new AssertionError(actual + " is not " + expected);
    }

    /** They make more garbage than the heap holds, so the collector must stop them all. */
    static void producersAndConsumers() throws Exception {
        var queue = new ArrayBlockingQueue<int[]>(8);
        var sums = new ArrayList<Future<Long>>();
        for (int pair = 0; pair < 4; pair++) {
            pool.submit(() -> {
                for (int size = 1; size <= 1000; size++) queue.put(new int[20 * size]);
                return null;
            });
            sums.add(pool.submit(() -> {
                long sum = 0;
                for (int count = 0; count < 1000; count++) sum += queue.take().length;
                return sum;
            }));
        }
        long total = 0;
        for (var sum : sums) total += sum.get();
        same(total, 4 * 20 * 500500L);
    }

    static int descend(int[] array) {
        return array.length + descend(array);
    }

    /** The JVM learns of both from SIGSEGV. */
    static void faultsBecomeExceptions() throws Exception {
        same(failureOf(() -> descend(null)), NullPointerException.class);
        same(failureOf(() -> descend(new int[1])), StackOverflowError.class);
    }

    static Class<?> failureOf(Callable<?> task) throws InterruptedException {
        try {
            throw new AssertionError(pool.submit(task).get());
        } catch (ExecutionException failure) {
            return failure.getCause().getClass();
        }
    }

    static void aMappedFileCrossesASocket() throws Exception {
        var file = FileChannel.open(Files.createFile(Path.of("mapped")),
                StandardOpenOption.READ, StandardOpenOption.WRITE);
        file.map(FileChannel.MapMode.READ_WRITE, 0, 4096).putLong(42);
        var server = ServerSocketChannel.open()
                .bind(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0));
        pool.submit(() -> file.transferTo(0, 8, server.accept()));

        var selector = Selector.open();
        var client = SocketChannel.open(server.getLocalAddress());
        client.configureBlocking(false).register(selector, SelectionKey.OP_READ);
        var received = ByteBuffer.allocate(8);
        while (received.hasRemaining() && selector.select() >= 0) client.read(received);
        same(received.getLong(0), 42L);

        // Closing a channel wakes whoever waits on it, with a signal.
        pool.submit(() -> {
            Thread.sleep(200);
            server.close();
            return null;
        });
        same(ClosedChannelException.class.isAssignableFrom(failureOf(server::accept)), true);
    }

    static void aChildAnswers() throws Exception {
        var child = new ProcessBuilder("sh", "-c", "echo $PPID; exit 3").start();
        same(Long.valueOf(child.inputReader().readLine()), ProcessHandle.current().pid());
        same(child.waitFor(), 3);
    }

    public static void main(String[] arguments) throws Exception {
        try {
            producersAndConsumers();
            faultsBecomeExceptions();
            aMappedFileCrossesASocket();
            aChildAnswers();
            System.out.println("finished");
        } finally {
            pool.shutdownNow();
        }
    }
}
