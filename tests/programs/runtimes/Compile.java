// Compile ARGUMENT...: runs javac with these, for ever.
import javax.tools.ToolProvider;

public class Compile {
    public static void main(String[] args) {
        while (ToolProvider.getSystemJavaCompiler().run(null, null, null, args) == 0)
            continue;
    }
}
