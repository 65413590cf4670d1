//! What RocketMQ and its push consumer call the settings that remedies change.

use crate::brokers::terms::Term;

pub const TERMS: &[Term] = &[
    ("consumer.threads", "RocketMQ consumer", "consumeThreadMin={} and consumeThreadMax={}"),
    (
        "consumer.orderly=false",
        "RocketMQ consumer",
        "MessageListenerConcurrently (consumeMode = CONCURRENTLY in Spring)",
    ),
    ("producer.route=spread", "Your code", "send with no MessageQueueSelector"),
    ("consumer.max_reconsume_times", "RocketMQ consumer", "maxReconsumeTimes={}"),
    ("consumer.consume_timeout", "RocketMQ consumer", "consumeTimeout of {}, written in minutes"),
    ("consumer.on_failure=requeue", "Your code", "return RECONSUME_LATER when the handler fails"),
    ("consumer.on_failure=reject", "Your code", "send a message that fails to the dead-letter topic"),
    ("consumer.on_poison=reject", "Your code", "send a message that can never succeed to the dead-letter topic"),
    ("topic.partitions", "RocketMQ topic", "readQueueNums and writeQueueNums that add up to {} over the brokers"),
    ("topic.retention", "broker.conf", "fileReservedTime of {}, written in hours"),
];
