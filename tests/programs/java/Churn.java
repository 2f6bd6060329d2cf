import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Paths;

/**
 * Usage: Churn FOLDER MILLISECONDS. Loads, compiles, deoptimises and unloads two classes of the same shape in turn, so
 * that each takes the other's addresses. No method of one colour ever calls one of the other. Then it
 * prints a line, and runs one class until it is killed.
 */
public class Churn {
    public static int sink, turn;

    public static class Pink implements Runnable {
        public void run() { for (int i = 0; i < 400; i++) pink1(i); }
        static void pink1(int n) { sink += pink2(n) + pink2(n + 1); }
        static int pink2(int n) { return n == 390 ? pink3(turn) : pink3(n) + 1; }
        static int pink3(int x) { for (int i = 0; i < 2000; i++) x = x * 31 + i; return x; }
    }

    public static class Blue implements Runnable {
        public void run() { for (int i = 0; i < 400; i++) blue1(i); }
        static void blue1(int n) { sink += blue2(n) + blue2(n + 1); }
        static int blue2(int n) { return n == 390 ? blue3(turn) : blue3(n) + 1; }
        static int blue3(int x) { for (int i = 0; i < 2000; i++) x = x * 31 + i; return x; }
    }

    static class Loader extends ClassLoader {
        Runnable load(String folder, String name) throws Exception {
            byte[] bytes = Files.readAllBytes(Paths.get(folder, name + ".class"));
            return (Runnable) defineClass(name, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void pink(Runnable work) { for (int i = 0; i < 4; i++) work.run(); }
    static void blue(Runnable work) { for (int i = 0; i < 4; i++) work.run(); }

    static void settled(Runnable work) { pink(work); }

    public static void main(String[] args) throws Exception {
        java.util.Random random = new java.util.Random(1);

        Thread.currentThread().setName("churn");
        for (; ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < Long.parseLong(args[1]) * 1000000; turn++) {
            if (random.nextBoolean())
                pink(new Loader().load(args[0], "Churn$Pink"));
            else
                blue(new Loader().load(args[0], "Churn$Blue"));
            System.gc();
        }
        System.out.println();
        for (Runnable last = new Loader().load(args[0], "Churn$Pink");;)
            settled(last);
    }
}
