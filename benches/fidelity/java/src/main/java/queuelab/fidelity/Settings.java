package queuelab.fidelity;

import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;

/** The settings that a scenario names, under queuelab's keys. Times are in milliseconds and sizes in bytes. */
final class Settings {
    private final Map<String, String> values = new HashMap<>();
    private final Set<String> used = new HashSet<>();

    Settings(String... arguments) {
        Arrays.stream(arguments).skip(1).map(pair -> pair.split("=", 2)).forEach(pair -> values.put(pair[0], pair[1]));
    }

    Optional<String> text(String key) {
        used.add(key);
        return Optional.ofNullable(values.get(key));
    }

    OptionalInt number(String key) {
        return text(key).stream().mapToInt(Integer::parseInt).findFirst();
    }

    String required(String key) {
        return text(key).orElseThrow(() -> new IllegalArgumentException("missing " + key));
    }

    boolean is(String key, String value) {
        return text(key).filter(value::equals).isPresent();
    }

    /** Copies the settings that are named to a client's properties. The pairs are our key and the client's. */
    void copyTo(Map<String, Object> properties, Map<String, String> names) {
        names.forEach((ours, theirs) -> text(ours).ifPresent(value -> properties.put(theirs, value)));
    }

    /** A setting that had no effect would make the comparison false. */
    void checkAllUsed() {
        Set<String> unused = new HashSet<>(values.keySet());
        unused.removeAll(used);
        if (!unused.isEmpty()) {
            throw new IllegalArgumentException("this application cannot apply " + unused);
        }
    }
}
