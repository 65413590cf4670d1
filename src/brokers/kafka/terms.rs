//! What Kafka and Spring Kafka call the settings that remedies change.

use crate::brokers::terms::Term;

pub const TERMS: &[Term] = &[
    ("topic.replicas", "Topic", "a replication factor of {}"),
    ("topic.min_insync_replicas", "Topic", "min.insync.replicas={}"),
    ("producer.acks", "Producer", "acks={}"),
    ("consumer.instances", "Kubernetes, Spring", "replicas times spring.kafka.listener.concurrency = {}"),
    ("consumer.threads", "Your code", "handle each poll's records on a pool of {} threads"),
    ("consumer.max_poll_records", "Kafka consumer", "max.poll.records={}"),
    ("consumer.max_poll_interval", "Kafka consumer", "max.poll.interval.ms={ms}"),
    ("consumer.session_timeout", "Kafka consumer", "session.timeout.ms={ms}"),
    ("consumer.offset_reset", "Kafka consumer", "auto.offset.reset={}"),
    ("consumer.static_membership=true", "Kafka consumer", "give each instance its own lasting group.instance.id"),
    (
        "consumer.assignor=cooperative-sticky",
        "Kafka consumer",
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
    ),
    (
        "consumer.assignor=round-robin",
        "Kafka consumer",
        "partition.assignment.strategy=org.apache.kafka.clients.consumer.RoundRobinAssignor",
    ),
    ("consumer.commit=auto", "Kafka consumer", "enable.auto.commit=true"),
    ("consumer.commit", "Spring", "spring.kafka.listener.ack-mode={}"),
    ("consumer.retry.via=retry-topics", "Spring", "@RetryableTopic on the listener"),
    ("consumer.retry.via=seek", "Spring", "a DefaultErrorHandler with a BackOff"),
    ("consumer.on_failure=reject", "Spring", "let the error handler recover a record that has failed"),
    ("consumer.on_poison=reject", "Spring", "addNotRetryableExceptions(...) on the DefaultErrorHandler"),
    ("consumer.dead_letter", "Spring", "a DeadLetterPublishingRecoverer that sends to {}"),
    ("producer.route=spread", "Your code", "send records with no key"),
    ("producer.buffer_memory", "Kafka producer", "buffer.memory of {}, written in bytes"),
    ("producer.delivery_timeout", "Kafka producer", "delivery.timeout.ms={ms}"),
    ("topic.partitions", "Kafka topic", "kafka-topics.sh --partitions {}"),
    ("topic.retention", "Kafka topic", "retention.ms={ms}"),
];
