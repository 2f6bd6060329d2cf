// Chain [ROUNDS]: two threads take turns in outer() and inner(), which works and then naps with a lock held.
public class Chain {
    static final Object lock = new Object();
    static volatile long sink;

    static void inner() throws InterruptedException {
        synchronized (lock) {
            for (int i = 0; i < 1000000; i++)
                sink += i;
            Thread.sleep(10);
        }
    }

    static void outer(long rounds) {
        try {
            while (rounds-- != 0)
                inner();
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) {
        long rounds = args.length > 0 ? Long.parseLong(args[0]) : -1;

        System.out.println("ready");
        new Thread(() -> outer(rounds)).start();
        outer(rounds);
    }
}
