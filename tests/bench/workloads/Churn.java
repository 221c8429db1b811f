import java.util.TreeMap;

// Maps, strings and garbage collection, long enough for both of the JVM's compilers.
public class Churn {
    public static void main(String[] arguments) {
        long seed = 1, total = 0;
        for (int round = 0; round < Integer.parseInt(arguments[0]); round++) {
            TreeMap<String, Integer> counts = new TreeMap<>();
            for (int i = 0; i < 100000; i++) {
                seed = (seed * 1103515245 + 12345) % (1L << 31);
                counts.merge(Long.toString(seed % 50021), 1, Integer::sum);
            }
            total += counts.firstEntry().getValue() + counts.size();
        }
        System.out.println(total);
    }
}
