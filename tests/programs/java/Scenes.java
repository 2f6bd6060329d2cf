import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.function.IntUnaryOperator;

/**
 * Usage: Scenes LIBRARY MILLISECONDS SCENE... Each scene takes that much CPU time, on a thread of its name. Then it
 * prints a line, and waits for its input to end.
 */
public class Scenes {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final IntUnaryOperator[] OPERATORS = { x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7 };
    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];
    static int sink;

    /** A loop over a long keeps its safepoint, and so the record of this method, wherever it is inlined. */
    static int leaf(int x) { for (long i = 0; i < 20000; i++) x = x * 31 + (int) i; return x; } // line of leaf

    static int middle(int x) {
        return leaf(x) + 1; // line of middle
    }

    static void outer() {
        for (int i = 0; i < 10; i++)
            sink = middle(sink); // line of outer
    }

    /** Nearly all prologue and epilogue. */
    static int even(int n) { return n < 2 ? n : odd(n - 1) + odd(n - 2); }
    static int odd(int n) { return n < 2 ? n : even(n - 1) + even(n - 2); }

    static void dispatch() { for (int i = 0; i < 20000; i++) sink = OPERATORS[i & 3].applyAsInt(sink); }
    static void copy() { for (int i = 0; i < 200; i++) System.arraycopy(FROM, 0, TO, 0, TO.length); }

    static native void down();
    static native void bottom();
    static void up() { bottom(); }

    static void twin(int x) { sink = leaf(x); }
    static void twin(String[][] texts, long x) { sink = leaf((int) x); }
    static void twins() { for (int i = 0; i < 5; i++) { twin(sink); twin(null, sink); } }

    static int mix(int x, int i) { return x * 31 + i; }
    static void loop() { int x = sink; for (int i = 0; i < 2000000; i++) x = mix(x, i); sink = x; }
    static void busy() { int x = sink; for (int i = 1; i < 500000; i++) x = mix(x, i) / i; sink = x; }

    static void allocate() { for (int i = 0; i < 5000; i++) OBJECTS[i & 1023] = new int[200]; }
    static final Object[] OBJECTS = new Object[1024];

    /** After a yield, only the innermost frames come back to the carrier's stack. */
    static void resume(int depth) { if (depth > 0) resume(depth - 1); else { Thread.yield(); outer(); } }

    static void step(String scene) {
        switch (scene) {
        case "chain": outer(); break;
        case "calls": sink = even(22); break;
        case "dispatch": dispatch(); break;
        case "copy": copy(); break;
        case "jni": down(); break;
        case "twins": twins(); break;
        case "loop": loop(); break;
        case "busy": busy(); break;
        case "allocate": allocate(); break;
        default: throw new IllegalArgumentException(scene);
        }
    }

    static void play(String scene, long nanoseconds) {
        while (THREADS.getCurrentThreadCpuTime() < nanoseconds) step(scene);
    }

    /** A virtual thread has no CPU clock, so it does about as much work. */
    static Thread startVirtual(long nanoseconds) throws Exception {
        Runnable work = () -> { for (long i = 0; i < nanoseconds / 200000; i++) if (i % 2 == 0) outer(); else resume(30); };
        return (Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
    }

    public static void main(String[] args) throws Exception {
        long nanoseconds = Long.parseLong(args[1]) * 1000000;

        System.load(args[0]);
        for (String scene : java.util.Arrays.copyOfRange(args, 2, args.length)) {
            if (scene.equals("virtual")) {
                startVirtual(nanoseconds).join();
                continue;
            }
            Thread thread = new Thread(() -> play(scene, nanoseconds), scene);
            thread.start();
            thread.join();
        }
        System.out.println();
        System.in.read();
    }
}
