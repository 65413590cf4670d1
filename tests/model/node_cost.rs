//! The capacity of a node, and a round trip that varies.

use crate::support::*;

const TWO_QUEUES: &str = "queue.r={}; producer.m={to='q', rate=2000, size=1000}; producer.n={to='r', rate=2000, size=1000}; \
    consumer.c={from=['q', 'r'], prefetch=100}; duration='3s'";

#[test]
fn queues_share_their_nodes_messages_and_bytes() {
    for (limits, rate) in [
        ("node_rate=1000", 1000),
        ("node_bandwidth='500kB/s'", 500),
        ("node_rate=1000, node_bandwidth='1MB/s'", 500),
        ("node_rate=1000, nodes=2", 2000),
    ] {
        run(&[TWO_QUEUES, &format!("broker={{{limits}}}")])
            .has(&format!("total.goodput={rate}~5 total.node_utilization=1~0.01"));
    }
}

#[test]
fn each_copy_of_a_message_costs_a_node() {
    let quorum = "queue.q.type='quorum'; queue.r.type='quorum'; broker.node_rate=1000";
    run(&[TWO_QUEUES, quorum, "broker.nodes=3"]).has("total.goodput=1000~5");
    let log = "duration='10s'\nbroker={kind='kafka', nodes=3, node_rate=100}\ntopic.t.partitions=3
        producer.p={to='t', rate=1000}\nconsumer.c={from='t'}";
    run_file(log, "base", "").has("queue.t.entered=1000~10");
}

#[test]
fn latencies_keep_the_distribution_of_the_round_trip_at_any_rate() {
    for (rate, duration) in [(2, "1h"), (1000, "2m")] {
        let load =
            format!("duration='{duration}'; producer.m={{to='q', rate={rate}}}; consumer.c={{from='q', prefetch=0}}");
        run(&[&load, "broker.rtt={p50='2ms', p99='20ms'}"])
            .has("total.latency.p50=0.002~0.0005 total.latency.p99=0.02~0.005");
    }
}

#[test]
fn a_busy_node_of_a_log_holds_up_only_its_own_partitions() {
    let log = "duration='20s'\nbroker={kind='kafka', nodes=4, node_rate=1000}\ntopic.t={partitions=12, replicas=2}
        producer.p={to='t', rate=1800, keys=100000}\nconsumer.c={from='t'}";
    run_file(log, "base", "").has("total.goodput=1800~30 total.node_utilization=0.9~0.03 consumer.c.out_of_order=0");
}
