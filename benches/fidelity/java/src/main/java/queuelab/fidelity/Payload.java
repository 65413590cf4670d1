package queuelab.fidelity;

import java.nio.charset.StandardCharsets;

/** A message. Its key is "-" if it has none. */
record Payload(String id, String key, boolean poison, int size) {
    /** Goes to every partition before time 0, so that loading classes does not count as latency. It takes no work. */
    static final Payload WARM_UP = new Payload("warm-up", "-", false, 0);

    /** Reads {@code send ID KEY POISON SIZE}. */
    static Payload of(String... words) {
        return new Payload(words[1], words[2], Boolean.parseBoolean(words[3]), Integer.parseInt(words[4]));
    }

    static Payload decode(byte[] body) {
        return of(new String(body, StandardCharsets.UTF_8).split(" ", 6));
    }

    byte[] encode() {
        String text = "send " + id + " " + key + " " + poison + " " + size + " ";
        return (text + "x".repeat(Math.max(0, size - text.length()))).getBytes(StandardCharsets.UTF_8);
    }

    boolean hasKey() {
        return !"-".equals(key);
    }
}
