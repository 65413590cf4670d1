package queuelab.fidelity;

import io.github.resilience4j.circuitbreaker.CircuitBreaker;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.KafkaListenerEndpointRegistry;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.ContainerProperties.AckMode;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.listener.MessageListenerContainer;
import org.springframework.scheduling.TaskScheduler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.FixedBackOff;

/** One instance of a service with a {@code @KafkaListener}. */
final class SpringKafkaConsumer implements Application {
    private final Handler handler;
    private final Collection<MessageListenerContainer> containers;

    /** Switches on the annotations. */
    @EnableKafka
    static class Annotations {
    }

    record PlainListener(Handler handler) {
        @KafkaListener(topics = "${name}", groupId = "${name}", clientIdPrefix = "${instance}")
        public void listen(byte[] body) {
            handler.handle(List.of(body));
        }
    }

    record RetryingListener(Handler handler) {
        @RetryableTopic(attempts = "${attempts}", numPartitions = "${partitions}", kafkaTemplate = "template")
        @KafkaListener(topics = "${name}", groupId = "${name}", clientIdPrefix = "${instance}")
        public void listen(byte[] body) {
            handler.handle(List.of(body));
        }
    }

    SpringKafkaConsumer(Settings settings) {
        handler = new Handler(settings);
        System.setProperty("name", settings.required("name"));
        System.setProperty("instance", settings.required("instance"));
        Map<String, Object> broker = Map.of("bootstrap.servers", settings.required("address"));
        var template = new KafkaTemplate<>(
            new DefaultKafkaProducerFactory<>(broker, new StringSerializer(), new ByteArraySerializer()));
        var factory = containerFactory(settings, broker, template);
        var context = new AnnotationConfigApplicationContext(); // NOPMD - it lives as long as the process
        context.register(Annotations.class);
        context.registerBean("kafkaListenerContainerFactory", ConcurrentKafkaListenerContainerFactory.class, () -> factory);
        if (settings.is("retry.via", "retry-topics")) {
            System.setProperty("attempts", settings.required("retry.attempts"));
            System.setProperty("partitions", settings.text("retry_partitions").orElse("1"));
            context.registerBean("template", KafkaTemplate.class, () -> template);
            context.registerBean(KafkaAdmin.class, () -> new KafkaAdmin(broker));
            context.registerBean(TaskScheduler.class, ThreadPoolTaskScheduler::new);
            context.registerBean(RetryingListener.class, () -> new RetryingListener(handler));
        } else {
            context.registerBean(PlainListener.class, () -> new PlainListener(handler));
        }
        context.refresh();
        containers = context.getBean(KafkaListenerEndpointRegistry.class).getListenerContainers();
        if (settings.is("breaker.when_open", "pause")) {
            handler.breaker().orElseThrow().getEventPublisher().onStateTransition(event -> containers.forEach(
                event.getStateTransition().getToState() == CircuitBreaker.State.OPEN
                    ? MessageListenerContainer::pause : MessageListenerContainer::resume));
        }
        // Loads the client's classes now, so that joining the group takes no longer than the protocol does.
        try (var consumer = factory.getConsumerFactory().createConsumer("unused", "unused")) {
            consumer.assign(List.of(new TopicPartition(settings.required("name"), 0)));
            consumer.poll(Duration.ofMillis(300));
        }
    }

    private static ConcurrentKafkaListenerContainerFactory<String, byte[]> containerFactory(
        Settings settings, Map<String, Object> broker, KafkaTemplate<String, byte[]> template) {
        var factory = new ConcurrentKafkaListenerContainerFactory<String, byte[]>();
        factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
            clientProperties(settings, broker), new StringDeserializer(), new ByteArrayDeserializer()));
        factory.setAutoStartup(false);
        var container = factory.getContainerProperties();
        settings.text("commit").ifPresent(mode -> container.setAckMode(AckMode.valueOf(mode.toUpperCase(Locale.ROOT))));
        container.setPauseImmediate(settings.is("breaker.when_open", "pause"));
        container.setConsumerRebalanceListener(new ConsumerRebalanceListener() {
            @Override
            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                Main.log("revoked", partitions);
            }

            @Override
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                Main.log("assigned", partitions);
            }
        });
        var recoverer = settings.text("dead_letter").map(topic -> new DeadLetterPublishingRecoverer(template));
        if (settings.is("on_failure", "requeue")) {
            factory.setCommonErrorHandler(new DefaultErrorHandler(new FixedBackOff(0, FixedBackOff.UNLIMITED_ATTEMPTS)));
        } else if (settings.is("retry.via", "seek")) {
            var waits = new FixedBackOff(
                settings.number("retry.delays").orElseThrow(), settings.number("retry.attempts").orElseThrow() - 1);
            factory.setCommonErrorHandler(new DefaultErrorHandler(recoverer.orElse(null), waits));
        } else {
            recoverer.ifPresent(it -> factory.setCommonErrorHandler(new DefaultErrorHandler(it)));
        }
        return factory;
    }

    private static Map<String, Object> clientProperties(Settings settings, Map<String, Object> broker) {
        Map<String, Object> properties = new HashMap<>(broker);
        settings.copyTo(properties, Map.of("max_poll_records", "max.poll.records", "max_poll_interval",
            "max.poll.interval.ms", "session_timeout", "session.timeout.ms", "offset_reset", "auto.offset.reset",
            "metadata_max_age", "metadata.max.age.ms", "max_partition_fetch_bytes", "max.partition.fetch.bytes",
            "fetch_max_wait", "fetch.max.wait.ms", "heartbeat_interval", "heartbeat.interval.ms"));
        if (settings.is("static_membership", "true")) {
            properties.put("group.instance.id", settings.required("instance"));
        }
        properties.putAll(switch (settings.text("assignor").orElse("range")) {
            case "uniform" -> Map.of("group.protocol", "consumer");
            case "round-robin" -> Map.of("partition.assignment.strategy", RoundRobinAssignor.class.getName());
            case "cooperative-sticky" ->
                Map.of("partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
            default -> Map.of();
        });
        return properties;
    }

    @Override
    public void execute(String... command) {
        if ("start".equals(command[0])) {
            containers.forEach(MessageListenerContainer::start);
        } else {
            handler.setDependency(command[0]);
        }
    }

    @Override
    public void stop() throws InterruptedException {
        CountDownLatch running = new CountDownLatch(containers.size());
        containers.forEach(container -> container.stop(running::countDown));
        running.await();
    }
}
