//! The loss of nodes. `docs/clusters.md` has the measurements behind each rule.

use crate::support::*;

/// Node 0 has the queue, and is lost from 10 s to 20 s. The clients are on other nodes.
const RABBITMQ: &str = "duration='3m'; broker.nodes=3; queue.q={type='quorum', node=0}; \
    producer.m={to='q', rate=10, arrivals='constant', start='50ms', stop='2m', node=1}; consumer.c={from='q', prefetch=5, node=2}; \
    event.e={at='10s', for='10s', fail_node={node=0}}";
const FROZEN: &str = "event.e={for='100s', fail_node.how='freeze'}";

#[test]
fn a_quorum_queue_stands_still_for_an_election_only_if_it_loses_its_leader() {
    for (fault, pause) in
        [("event.e.fail_node.how='stop'", "0.1"), ("", "0.3"), (FROZEN, "8.25~2.75"), ("queue.q.node=1", "0")]
    {
        run(&[RABBITMQ, fault])
            .has(&format!("queue.q.unavailable_time={pause} total.succeeded=1200 total.duplicates=0"));
    }
}

#[test]
fn a_quorum_queue_waits_for_its_majority() {
    let second = "producer.m.node=2; event.f={at='10s', for='30s', fail_node={node=1}}";
    run(&[RABBITMQ, second]).has("queue.q.unavailable_time=10 total.succeeded=1200 total.latency.max=9.95~0.02");
}

#[test]
fn a_classic_queue_refuses_publishes_while_its_node_is_down() {
    let classic = "queue.q.type='classic'";
    run(&[RABBITMQ, classic]).has("producer.m.refused=100 total.lost_by.restart=100");
    run(&[RABBITMQ, classic, "producer.m.resend='1s'"]).has("total.succeeded=1200");
    run(&[RABBITMQ, classic, "event.e.fail_node.how='freeze'"]).has("total.succeeded=1200 consumer.c.disconnects=0");
}

#[test]
fn the_messages_of_a_lost_nodes_consumers_return_when_the_others_notice() {
    let holder = "queue.q.node=1; producer.m.count=1; consumer.c={node=0, processing='1h'}";
    let returns_at = |fault| run(&[RABBITMQ, holder, fault]).times("requeue").first().copied();
    assert_eq!(returns_at(""), Some(10.0));
    assert!((70.0..85.0).contains(&returns_at(FROZEN).unwrap()));
    assert_eq!(returns_at("event.e.fail_node.how='freeze'"), None);
    assert_eq!(returns_at("broker.version='4.3'; event.e.for='2m'"), Some(70.0));
}

#[test]
fn a_publisher_on_a_frozen_node_loses_what_it_sent_only_if_it_gives_up() {
    let own = "queue.q.node=1; producer.m.node=0";
    run(&[RABBITMQ, own, FROZEN]).has("total.succeeded=1200 total.latency.max=100~0.2");
    run(&[RABBITMQ, own, FROZEN, "broker.heartbeat='5s'"]).has("total.lost_by.unconfirmed=100 total.succeeded=1100");
}

#[test]
fn a_killed_node_that_returns_counts_a_delivery_against_ready_messages() {
    let backlog =
        "queue.q={node=1, delivery_limit=0}; producer.m.count=20; consumer.c={node=0, processing='1h', reconnect='1h'}";
    run(&[RABBITMQ, backlog]).has("queue.q.dead.delivery_limit=10");
    run(&[RABBITMQ, backlog, "event.e.fail_node.how='stop'"]).has("queue.q.dead.delivery_limit=5");
}

/// Node 0 leads the only partition, and is lost from 10 s to 70 s.
fn kafka(settings: &str) -> Run {
    let text = "duration='5m'\nbroker={kind='kafka', nodes=3}\ntopic.t={partitions=1, node=0}
        producer.m={to='t', rate=10, arrivals='constant', start='50ms', stop='100s'}\nconsumer.c={from='t'}
        event.e={at='10s', for='60s', fail_node={node=0}}";
    run_file(text, "base", settings)
}

#[test]
fn a_partition_pauses_until_its_lost_replica_is_noticed() {
    for (how, node, pause) in
        [("stop", 0, 0.3), ("kill", 0, 8.3), ("kill", 1, 8.3), ("freeze", 0, 30.0), ("freeze", 1, 8.3)]
    {
        kafka(&format!("event.e.fail_node={{how='{how}', node={node}}}"))
            .has(&format!("queue.t.unavailable_time={pause} total.latency.max={pause}~0.1 total.succeeded=1000"));
    }
}

#[test]
fn fewer_acks_lose_what_only_the_leader_had() {
    kafka("producer.m.acks=1; event.e.fail_node.how='stop'").has("total.lost=3");
    kafka("producer.m.acks=1; event.e.fail_node.how='freeze'").has("total.lost=0");
    kafka("producer.m.acks=0; event.e.fail_node.how='freeze'").has("total.lost=300");
}

#[test]
fn too_few_replicas_stop_a_partition_until_the_node_is_back() {
    for topic in ["replicas=1", "min_insync_replicas=3"] {
        kafka(&format!("topic.t={{{topic}}}")).has("queue.t.unavailable_time=60 total.succeeded=1000");
        // What was sent in the first 40 s of the outage has expired by its end.
        kafka(&format!("topic.t={{{topic}}}; producer.m.delivery_timeout='20s'")).has("total.lost=400~1");
    }
}
