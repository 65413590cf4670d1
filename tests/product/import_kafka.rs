//! `import`, from Kafka's files.

use serde_json::json;

use crate::support::*;

const DESCRIBED: &str = "\
Topic: orders\tTopicId: x1\tPartitionCount: 2\tReplicationFactor: 2\tConfigs: min.insync.replicas=2,retention.ms=-1,segment.bytes=9
\tTopic: orders\tPartition: 0\tLeader: 1\tReplicas: 1,2\tIsr: 1,2
\tTopic: orders\tPartition: 1\tLeader: 2\tReplicas: 2,3\tIsr: 2,3
Topic:__consumer_offsets\tPartitionCount:50\tReplicationFactor:3\tConfigs:
Topic: orders-dlt\tPartitionCount: 1\tReplicationFactor: 1\tConfigs:
";

#[test]
fn spring_kafka_alone_gives_a_scenario() {
    let made = imported(&Desk::new().run(&["import", &input("spring-kafka.yml")]));
    let expected = json!({ "from": "events", "processing": "10ms", "instances": 6, "max_poll_records": 50,
        "max_poll_interval": "2m", "assignor": "cooperative-sticky", "offset_reset": "earliest", "commit": "record" });
    assert_eq!((&made["broker"]["kind"], &made["consumer"]["billing"]), (&json!("kafka"), &expected));
    assert_eq!(made["placeholders"]["topic.events.partitions"], 12);
}

#[test]
fn described_topics_keep_their_partitions_and_copies() {
    let ran = import_files(&[("topics.txt", DESCRIBED)]);
    let made = imported(&ran);
    assert_eq!(
        made["topic"],
        json!({ "orders": { "partitions": 2, "replicas": 2, "min_insync_replicas": 2, "retention": "unlimited" } })
    );
    assert_eq!(made["broker"]["nodes"], 3);
    assert!(ran.out.contains("# - `segment.bytes`") && ran.out.contains("# - the topic `orders-dlt`"), "{}", ran.out);
    import_files(&[("topics.txt", &format!("{DESCRIBED}Topic: cut\tPartitionCount: 1"))]).assert_refused(&["line 6"]);
}

#[test]
fn a_plain_client_commits_by_itself_and_keeps_its_secrets() {
    let settings = "bootstrap.servers=k:9092\ngroup.id=g\nacks=1\nlinger.ms=20\nfetch.min.bytes=5\ngroup.instance.id=${POD}\n\
                    sasl.jaas.config=Login required\n hunter2=\"hunter2\";\n";
    let ran = import_files(&[("client.properties", settings), ("topics.txt", DESCRIBED)]);
    let made = imported(&ran);
    let (consumer, producer) = (&made["consumer"]["g"], &made["producer"]["orders"]);
    assert_eq!(
        json!([consumer["commit"], consumer["static_membership"], producer["acks"], producer["linger"]]),
        json!(["auto", true, "1", "20ms"])
    );
    assert!(ran.out.contains("# - `fetch.min.bytes`") && !ran.out.contains("hunter2"), "{}", ran.out);
}

#[test]
fn the_most_specific_property_wins() {
    let settings = "spring.kafka:\n  properties: { max.poll.records: 1, session.timeout.ms: 20000 }\n  \
        consumer: { max-poll-records: 2, properties: { '[max.poll.records]': 3 } }\n  producer.batch-size: 32KB\n  \
        listener: { type: BATCH, ack-mode: MANUAL }\n";
    let made = imported(&import_files(&[("application.yml", settings)]));
    let consumer = &made["consumer"]["events"];
    assert_eq!(
        json!([consumer["max_poll_records"], consumer["session_timeout"], consumer["batch"]["size"]]),
        json!([3, "20s", 3])
    );
    assert_eq!(
        (&made["producer"]["events"]["batch_size"], &made["placeholders"]["consumer.events.commit"]),
        (&json!(32768), &json!("batch"))
    );
}

#[test]
fn two_bindings_on_one_topic_are_two_groups() {
    let settings = "spring.cloud.stream:\n  kafka.binder.brokers: b\n  bindings:
    bill-in-0: { destination: orders, group: billing, consumer.concurrency: 2 }
    ship-in-0: { destination: orders, group: shipping, consumer.concurrency: 5 }";
    let made = imported(&import_files(&[("application.yml", settings)]));
    assert_eq!(["billing", "shipping"].map(|name| made["consumer"][name]["instances"].clone()), [2, 5]);
}

#[test]
fn a_profile_that_the_environment_chooses_is_asked_for() {
    let settings = "spring.profiles.active: ${PROFILE}\n---\nspring.config.activate.on-profile: prod\nspring.kafka.listener.concurrency: 8";
    import_files(&[("application.yml", settings)]).assert_refused(&["--profile"]);
}
