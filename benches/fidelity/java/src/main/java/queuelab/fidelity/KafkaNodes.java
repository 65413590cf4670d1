package queuelab.fidelity;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.utils.Utils;

/** Puts things on the nodes of {@code .ci/cluster} where the model has them. Kafka itself would choose at random. */
final class KafkaNodes {
    /** The offsets topic has as many partitions. */
    private static final int NODES = 3;

    private KafkaNodes() {
    }

    static NewTopic topic(Settings settings, String name, int partitions) {
        int home = settings.number("home").orElseThrow();
        int replicas = settings.number("replicas").orElseThrow();
        var nodes = IntStream.range(0, partitions).boxed()
            .collect(Collectors.toMap(number -> number, number -> inTurn(home + number, replicas)));
        return new NewTopic(name, nodes).configs(Map.of("min.insync.replicas", settings.required("min_insync_replicas")));
    }

    static void coordinateOnNodeZero(Admin admin, String group) throws ExecutionException, InterruptedException {
        // The first question about a group makes the offsets topic.
        admin.listConsumerGroupOffsets(group).all().get();
        var offsets = new TopicPartition("__consumer_offsets", Utils.abs(group.hashCode()) % NODES);
        admin.alterPartitionReassignments(Map.of(offsets, Optional.of(new NewPartitionReassignment(inTurn(0, NODES)))))
            .all().get();
        while (admin.describeTopics(List.of(offsets.topic())).allTopicNames().get().get(offsets.topic())
            .partitions().get(offsets.partition()).leader().id() != 0) {
            admin.electLeaders(ElectionType.PREFERRED, Set.of(offsets)).partitions().get();
            Thread.sleep(500);
        }
    }

    private static List<Integer> inTurn(int first, int count) {
        return IntStream.range(first, first + count).mapToObj(node -> node % NODES).toList();
    }
}
