// Counts the words of a text with the class library's streams, patterns and maps, for ever.
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

public class Words {
    static volatile Object sink;

    public static void main(String[] args) {
        Pattern gap = Pattern.compile("\\W+");

        while (true)
            sink = gap.splitAsStream(System.getProperties().toString()).map(word -> String.format("%12s", word))
                      .collect(Collectors.groupingBy(String::toLowerCase, TreeMap::new, Collectors.counting()));
    }
}
