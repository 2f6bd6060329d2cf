// Holds 384 MiB from the first line of its input to the last, and answers each line.
public class Hold {
    static final byte[][] cache = new byte[6144][];

    static void fillCache() {
        for (int i = 0; i < cache.length; i++)
            if (cache[i] == null)
                cache[i] = new byte[64 << 10];
    }

    public static void main(String[] args) throws java.io.IOException {
        while (System.in.read() >= 0) {
            fillCache();
            System.out.println();
        }
    }
}
