//! What RabbitMQ and Spring AMQP call the settings that remedies change.

use crate::brokers::terms::Term;

pub const TERMS: &[Term] = &[
    ("consumer.prefetch", "Spring", "spring.rabbitmq.listener.simple.prefetch={} (basic.qos in other clients)"),
    // Each of Spring's `concurrency` threads has a channel and a prefetch of its own, so it counts as an instance.
    ("consumer.instances", "Kubernetes, Spring", "replicas times spring.rabbitmq.listener.simple.concurrency = {}"),
    ("consumer.threads", "Your code", "handle each channel's deliveries on a pool of {} threads"),
    ("consumer.auto_ack=false", "Spring", "spring.rabbitmq.listener.simple.acknowledge-mode=auto"),
    ("consumer.on_failure=reject", "Spring", "spring.rabbitmq.listener.simple.default-requeue-rejected=false"),
    ("consumer.on_poison=reject", "Spring", "throw AmqpRejectAndDontRequeueException if a message can never succeed"),
    ("consumer.missed_acks", "Your code", "ack or reject on every path through the handler"),
    ("consumer.reconnect", "Spring", "setRecoveryInterval({ms}) on the listener container"),
    ("consumer.pick=fair", "Your code", "take from the queues in turn"),
    ("consumer.parking_lot", "Your code", "after the last attempt, publish the message to the queue {}"),
    (
        "consumer.retry.via=delay-tiers",
        "Queue argument",
        "one queue for each wait, with x-message-ttl, that dead-letters back",
    ),
    ("consumer.retry.via=dead-letter", "Your code", "count the attempts in the x-death header"),
    ("consumer.publish_connection=separate", "Spring", "setUsePublisherConnection(true) on the RabbitTemplate"),
    (
        "consumer.blocks_heartbeat=false",
        "Your code",
        "do the work on another thread, and let the connection's thread run",
    ),
    ("broker.heartbeat", "Client and rabbitmq.conf", "a heartbeat timeout of {}"),
    ("queue.type", "Queue argument", "declare it with x-queue-type={}"),
    ("queue.durable", "Queue", "declare it with durable={}"),
    ("queue.ttl", "Queue argument", "x-message-ttl={ms}"),
    ("queue.expires=unlimited", "Queue argument", "remove x-expires"),
    ("queue.max_length", "Queue argument", "x-max-length={}"),
    ("queue.max_bytes", "Queue argument", "x-max-length-bytes={}"),
    ("queue.overflow", "Queue argument", "x-overflow={}"),
    ("queue.delivery_limit", "Queue argument", "x-delivery-limit={}"),
    ("queue.single_active_consumer", "Queue argument", "x-single-active-consumer={}"),
    ("queue.dead_letter", "Queue argument", "x-dead-letter-exchange=\"\" and x-dead-letter-routing-key={}"),
    ("queue.dead_letter_strategy", "Queue argument", "x-dead-letter-strategy={}"),
    ("queue.shards", "Exchange", "bind {} queues to an x-consistent-hash exchange"),
    ("exchange.durable", "Exchange", "declare it with durable={}"),
    ("producer.persistent=true", "Your code", "publish with delivery_mode=2"),
    ("producer.confirm=true", "Spring", "spring.rabbitmq.publisher-confirm-type=correlated"),
    ("broker.consumer_timeout", "rabbitmq.conf", "consumer_timeout = {ms}"),
    ("broker.memory_limit", "rabbitmq.conf", "vm_memory_high_watermark.absolute: leave {} bytes for messages"),
];
