package queuelab.fidelity;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.temporal.ChronoUnit;

/**
 * One process of a measurement: {@code Main ROLE KEY=VALUE...}.
 *
 * <p>It reads a command from each line of its input, and writes a line for each thing that happens.
 */
public final class Main {
    private Main() {
    }

    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        Settings settings = new Settings(arguments);
        Application application = switch (arguments[0]) {
            case "kafka-producer" -> new KafkaSender(settings);
            case "kafka-consumer" -> new SpringKafkaConsumer(settings);
            case "rocketmq-producer" -> new RocketMqSender(settings);
            case "rocketmq-consumer" -> new RocketMqConsumer(settings);
            case "rabbitmq-producer" -> new RabbitSender(settings);
            case "rabbitmq-consumer" -> new SpringAmqpConsumer(settings);
            default -> throw new IllegalArgumentException("unknown role " + arguments[0]);
        };
        settings.checkAllUsed();
        log("ready", "");
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                application.execute(line.split(" "));
            }
        }
        application.stop();
        // Like a real service, it does not wait for threads that its library has left running.
        System.exit(0);
    }

    static void log(String event, Object detail) {
        System.out.println(ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()) + " " + event + " " + detail);
    }
}
