//! Every result of a known run, pinned. If a change is meant to alter results, put the new digests here.

use crate::support::run_file;

const KNOWN: &str = "duration = '5m'
producer.app = { to = 'jobs', rate = '40/s', keys = 50, poison = '1%', stop = '1m' }
service.db = { latency = { p50 = '5ms', p99 = '60ms' }, concurrency = 2 }
event.outage = { at = '20s', for = '10s', crash = 'consumer.worker', instances = 2 }
[consumer.worker]
from = 'jobs'
instances = 3
processing = { uniform = ['10ms', '50ms'] }
failure = '5%'
calls = [{ service = 'db', timeout = '50ms' }]
retry = { attempts = 3, via = 'sleep', base = '100ms', jitter = 'full' }
";

/// FNV-1a of the results that are not 0, so that a new kind of result seldom changes it.
fn digest(broker: &str) -> String {
    let run = run_file(KNOWN, "base", broker);
    assert!(run.results.value("total.succeeded") > 2000.0);
    let figures = run.results.0.iter().filter(|(_, figure)| figure.value != 0.0);
    let mut lines = Vec::from_iter(figures.map(|(path, figure)| format!("{path}={:?}\n", figure.value)));
    lines.sort();
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", lines.concat().bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

#[test]
fn a_known_run_keeps_its_results_on_each_broker() {
    let brokers = [
        "queue.jobs.type='quorum'; consumer.worker.prefetch=5",
        "broker.kind='kafka'; topic.jobs.partitions=6",
        "broker.kind='rocketmq'; topic.jobs.partitions=6; consumer.worker.on_failure='reject'",
    ];
    assert_eq!(brokers.map(digest), ["3fc3aecd6d2f1482", "0df6eae640b1a3e0", "732a74ac287579b4"]);
}
