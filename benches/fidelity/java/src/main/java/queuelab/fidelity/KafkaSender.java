package queuelab.fidelity;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListConsumerGroupOffsetsOptions;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java producer. It also makes the topics, and watches the group. */
final class KafkaSender implements Application {
    private final String name;
    private final Admin admin;
    private final KafkaProducer<String, byte[]> producer;
    private final AtomicLong written = new AtomicLong();
    private final LagWatcher lag = new LagWatcher();
    /** One thread for each send, as in a web service, if the buffer may fill and make a send wait. */
    private final ExecutorService callers;

    KafkaSender(Settings settings) throws ExecutionException, InterruptedException {
        name = settings.required("name");
        Map<String, Object> properties = new HashMap<>(Map.of("bootstrap.servers", settings.required("address")));
        admin = Admin.create(properties);
        int partitions = settings.number("partitions").orElseThrow();
        boolean isCluster = settings.text("replicas").isPresent();
        var topic = isCluster ? KafkaNodes.topic(settings, name, partitions) : new NewTopic(name, partitions, (short) 1);
        admin.createTopics(List.of(topic, new NewTopic(name + "-dlt", 1, (short) 1))).all().get();
        if (isCluster) {
            KafkaNodes.coordinateOnNodeZero(admin, name);
        }
        settings.copyTo(properties, Map.of("linger", "linger.ms", "metadata_max_age", "metadata.max.age.ms",
            "buffer_memory", "buffer.memory", "max_block", "max.block.ms"));
        callers = properties.containsKey("buffer.memory")
            ? Executors.newCachedThreadPool() : Executors.newSingleThreadExecutor();
        producer = new KafkaProducer<>(properties, new StringSerializer(), new ByteArraySerializer());
        producer.partitionsFor(name);
        // The first send loads classes and gets a producer id, which would count as latency.
        producer.send(new ProducerRecord<>(name + "-dlt", Payload.WARM_UP.encode())).get();
    }

    @Override
    public void execute(String... command) throws ExecutionException, InterruptedException {
        switch (command[0]) {
            // A question to a lost coordinator is repeated there until it times out. The next one finds the new node.
            case "start" -> lag.watch(() -> readLag(1_000));
            case "warm-up" -> {
                readLag(60_000);
                producer.partitionsFor(name).forEach(it -> send(it.partition(), Payload.WARM_UP));
            }
            case "partitions" ->
                admin.createPartitions(Map.of(name, NewPartitions.increaseTo(Integer.parseInt(command[1])))).all().get();
            default -> callers.execute(() -> send(null, Payload.of(command)));
        }
    }

    private void send(Integer partition, Payload message) {
        var record = new ProducerRecord<>(name, partition, message.hasKey() ? message.key() : null, message.encode());
        producer.send(record, (where, failure) -> written.addAndGet(failure == null ? 1 : 0));
    }

    private long readLag(int timeout) throws ExecutionException, InterruptedException {
        long end = written.get();
        var options = new ListConsumerGroupOffsetsOptions().timeoutMs(timeout);
        var offsets = admin.listConsumerGroupOffsets(name, options).partitionsToOffsetAndMetadata().get();
        return end - offsets.values().stream().mapToLong(offset -> offset.offset()).sum();
    }

    @Override
    public void stop() throws ExecutionException, InterruptedException {
        lag.stop();
        String dead = name + "-dlt";
        var partitions = admin.describeTopics(List.of(dead)).allTopicNames().get().get(dead).partitions().stream()
            .collect(Collectors.toMap(it -> new TopicPartition(dead, it.partition()), it -> OffsetSpec.latest()));
        Main.log("parked", admin.listOffsets(partitions).all().get().values().stream().mapToLong(it -> it.offset()).sum() - 1);
        admin.deleteTopics(admin.listTopics().names().get().stream().filter(it -> it.startsWith(name)).toList()).all().get();
    }
}
