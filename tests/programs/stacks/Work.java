// main → outer → inner; then it says so, and waits for its input to end.
public class Work {
    static int inner(int x) {
        for (int i = 0; i < 100000; i++)
            x = x * 31 + i;
        return x;
    }

    static int outer() {
        int x = 0;
        for (int i = 0; i < 5000; i++)
            x = inner(x);
        return x;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(outer());
        System.in.read();
    }
}
