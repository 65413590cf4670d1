//! The scenarios that ship inside the binary.

use crate::base::problem::Problem;

pub struct Example {
    pub name: &'static str,
    /// What someone sees who needs it.
    pub symptom: &'static str,
    pub text: &'static str,
}

macro_rules! examples {
    ($($name:literal: $symptom:literal),* $(,)?) => {
        pub const ALL: &[Example] = &[$(Example { name: $name, symptom: $symptom, text: include_str!(concat!("../../scenarios/", $name, ".toml")) }),*];
    };
}

examples![
    "backlog": "The queue grows, and it is not clear whether more consumers would help",
    "slow-handler": "Consumers are slow while their CPU is idle",
    "prefetch": "Threads idle while messages wait",
    "scale-out-overload": "Adding consumers made it worse",
    "batch-job": "Online messages wait whenever a bulk job runs",
    "autoscalers": "Scaling comes too late for a surge",
    "launch": "A peak is coming, and the fleet must be sized for it",
    "alerts": "Alerts fire late, or for nothing",
    "requeue-spin": "Deliveries soar and nothing gets done",
    "forgotten-ack": "Nothing is ready, but unacked climbs",
    "retry-storm": "A short stall brings waves of retries",
    "metastable": "The fault is over and the system stays down",
    "retry-policies": "A retry policy must be chosen",
    "delivery-limit": "A short outage dead-letters healthy messages, or an upgrade changed what it does",
    "mixed-delays": "A short delay fires late",
    "rejected-vanish": "Failed messages are in no queue",
    "delay-restart": "Delayed messages never fire after a restart",
    "dead-letter-cycle": "Messages in a dead-letter loop vanish, or never leave",
    "ttl-or-limit": "An overloaded queue drops messages",
    "every-hop": "Messages go missing in crashes, somewhere between producer and handler",
    "bad-release": "A release filled the dead-letter queue, and a replay may repeat work",
    "replay-flood": "A replay lands back in the dead-letter queue",
    "reordering": "An old update overwrites a newer one",
    "resharding": "The same, after adding a shard or in spite of a version check",
    "kafka-format-change": "Kafka consumers are busy, but no offset moves",
    "kafka-slow-batch": "A group keeps rebalancing and repeats its records",
    "kafka-hot-key": "Lag grows although the group has scaled to its limit",
    "kafka-rewind": "A bug skipped records, and they must be read again",
    "rocketmq-outage": "A long outage fills RocketMQ's threads, and retries get the blame",
    "rocketmq-orderly": "One orderly queue stops while the others run",
    "three-brokers": "A broker must be chosen for how it treats failures",
    "rolling-deploy": "The backlog grows at every deploy",
    "kafka-rolling-deploy": "A Kafka group pauses again and again during a deploy",
    "lost-node": "One node of a cluster fails, and messages are lost or late",
    "order-platform": "Several services must survive a peak, a deploy and a lost zone on one day",
];

pub fn find(name: &str) -> Result<&'static Example, Problem> {
    let found = ALL.iter().find(|example| example.name.eq_ignore_ascii_case(name.trim_end_matches(".toml")));
    found.ok_or_else(|| {
        Problem::new(format!("there is no example named `{name}`"))
            .suggest(name, ALL.iter().map(|example| example.name))
    })
}

/// Each example's name and description, a line each.
pub fn listing() -> String {
    let width = ALL.iter().map(|example| example.name.len()).max().unwrap_or(0);
    let line = |example: &Example| {
        let file: toml::Table = example.text.parse().expect("the tests run every example");
        format!(
            "{:width$}  {}\n",
            example.name,
            file.get("description").and_then(|text| text.as_str()).unwrap_or_default()
        )
    };
    ALL.iter().map(line).collect()
}
