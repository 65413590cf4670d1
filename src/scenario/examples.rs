//! The scenarios that ship inside the binary.

use crate::base::problem::Problem;

pub struct Example {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! examples {
    ($($name:literal),* $(,)?) => {
        pub const ALL: &[Example] = &[$(Example { name: $name, text: include_str!(concat!("../../scenarios/", $name, ".toml")) }),*];
    };
}

examples![
    "backlog",
    "slow-handler",
    "prefetch",
    "scale-out-overload",
    "batch-job",
    "autoscalers",
    "launch",
    "alerts",
    "requeue-spin",
    "forgotten-ack",
    "retry-storm",
    "metastable",
    "retry-policies",
    "delivery-limit",
    "mixed-delays",
    "rejected-vanish",
    "delay-restart",
    "dead-letter-cycle",
    "ttl-or-limit",
    "every-hop",
    "bad-release",
    "replay-flood",
    "reordering",
    "resharding",
    "kafka-format-change",
    "kafka-slow-batch",
    "kafka-hot-key",
    "kafka-rewind",
    "rocketmq-outage",
    "rocketmq-orderly",
    "three-brokers",
    "rolling-deploy",
    "kafka-rolling-deploy",
    "lost-node",
    "order-platform",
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
