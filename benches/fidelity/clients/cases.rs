//! The scenarios, what each is held to, and why it may miss.

use std::path::Path;

use queuelab::scenario::{Scenario, ScenarioFile};

use crate::AnyError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// Timing decides the counts, so they must be within 5%.
    Close,
    /// Timing does not decide the fates of its messages, so those must be exact.
    Fates,
    /// The order of attempts must be exact too.
    Order,
}

pub struct Case {
    name: &'static str,
    pub goal: Goal,
    /// Shown beside a row that misses.
    pub reason: &'static str,
}

const fn case(name: &'static str, goal: Goal, reason: &'static str) -> Case {
    Case { name, goal, reason }
}

const COLD_JVM: &str = "The JVM loads classes for its first messages, and at its first failure. In the real log, \
    the longest waits come at those moments, and the median wait is at most 0.02 s.";
const HEARTBEAT: &str = "The result depends on where in a heartbeat the event falls. That covers the miss, \
    except for 0.3 s with static members.";
const RETRY_WAITS: &str = "A real retry topic resumes late. In the real log attempts are 1.1 to 1.7 s apart, and in the \
    model 1.1 s. So a few more last attempts come after the outage.";

const CASES: &[Case] = &[
    case("kafka-poison", Goal::Order, ""),
    case("kafka-quiet-seek", Goal::Fates, ""),
    case(
        "kafka-outage",
        Goal::Close,
        "In the real log, the first record that failed took 1.7 s and the others 0.9 s. So one record fewer was skipped.",
    ),
    case("kafka-backoff", Goal::Order, ""),
    case("kafka-slow-poll", Goal::Close, ""),
    case(
        "kafka-crash",
        Goal::Fates,
        "The pause depends on the heartbeat. The real cooperative group took 2 s longer, and its lag is above every run of the model. That is not explained.",
    ),
    case("kafka-crash-uniform", Goal::Fates, ""),
    case("kafka-restart", Goal::Fates, HEARTBEAT),
    case("kafka-scale-in", Goal::Fates, ""),
    case("kafka-retry-topics", Goal::Fates, RETRY_WAITS),
    case("kafka-hot-key", Goal::Order, ""),
    case("kafka-large-records", Goal::Order, ""),
    case("kafka-backlog", Goal::Order, ""),
    case("kafka-new-group", Goal::Close, COLD_JVM),
    case("kafka-added-partitions", Goal::Close, ""),
    case("kafka-breaker", Goal::Close, COLD_JVM),
    case(
        "kafka-node-killed",
        Goal::Fates,
        "The real controller noticed the loss after 7.7 s, and the model always takes 8.3 s. The bench also counts a record only once its send is confirmed. In another real run it took 9.3 s, and the peak lag was 104.",
    ),
    case(
        "kafka-node-stopped",
        Goal::Fates,
        "The real producer was refused by the old leader, and sent again. Only two records waited over 0.08 s. The model's handover always takes 0.3 s. Another real run paused for 0.54 s.",
    ),
    case("kafka-node-frozen", Goal::Fates, ""),
    case("kafka-coordinator-killed", Goal::Fates, ""),
    case("kafka-too-few-replicas", Goal::Fates, ""),
    case("rocketmq-retries", Goal::Fates, COLD_JVM),
    case("rocketmq-outage", Goal::Fates, COLD_JVM),
    case("rocketmq-hot-key", Goal::Fates, COLD_JVM),
    case("rocketmq-orderly", Goal::Order, ""),
    case(
        "rocketmq-orderly-handover",
        Goal::Order,
        "In the real log, the one message that began as the second client joined ran again on that client. The model does not have this race. The rest of the order is exact.",
    ),
    case("rocketmq-orderly-crash", Goal::Fates, ""),
    case(
        "rocketmq-crash",
        Goal::Fates,
        "The real handover took half a second, and takes no time in the model. In the real log the long waits follow the crash at once.",
    ),
    case(
        "rocketmq-shutdown",
        Goal::Fates,
        "In the real log, the next owner starts 1.1 s after the shutdown. The model hands over at once.",
    ),
    case("rocketmq-batches", Goal::Close, ""),
    case("amqp-poison", Goal::Fates, ""),
    case("amqp-retry", Goal::Order, ""),
    case("amqp-outage", Goal::Fates, ""),
    case("amqp-crash", Goal::Fates, ""),
    case("amqp-scaling", Goal::Fates, ""),
    case(
        "amqp-leader-killed",
        Goal::Fates,
        "A real election takes a random time, and the model always takes 0.3 s. The machine was busy too: the real log has a wait of 0.31 s before the fault. Another real run paused for 0.32 s.",
    ),
    case("amqp-leader-stopped", Goal::Fates, ""),
    case(
        "amqp-leader-frozen",
        Goal::Fates,
        "The time to find a silent leader is random, on both sides. The model's range covers the miss. Another real run paused for 6.34 s.",
    ),
    case("amqp-follower-frozen", Goal::Fates, ""),
    case(
        "amqp-home-killed",
        Goal::Close,
        "The bench starts the node when `for` ends, and the model has it ready then. In its log the real node took 5.7 s to start, and messages were lost for 6.3 s longer. With `for = \"16.3s\"` the model loses as many, but pauses for 3.7 s: its consumer tries every 5 s, and the real one resumed at once.",
    ),
];

/// One variant of one scenario.
pub struct Run {
    pub name: String,
    pub case: &'static Case,
    pub variant: String,
    pub file: toml::Table,
    pub scenario: Scenario,
}

impl Run {
    pub fn fits(&self, url: &str) -> bool {
        let is_cluster = url.contains(',');
        is_cluster == self.scenario.fails_nodes()
            && url.split_once("://").is_some_and(|(scheme, _)| self.name.starts_with(&format!("{scheme}-")))
    }
}

pub fn runs(root: &Path) -> Result<Vec<Run>, AnyError> {
    let mut runs = Vec::new();
    for case in CASES {
        let text =
            std::fs::read_to_string(root.join(format!("benches/fidelity/clients/scenarios/{}.toml", case.name)))?;
        let file = ScenarioFile::parse(&text)?;
        for (index, variant) in file.variants().into_iter().enumerate() {
            let name = if index == 0 { case.name.into() } else { format!("{}, {variant}", case.name) };
            runs.push(Run { name, case, file: text.parse()?, scenario: file.scenario(&variant, &[])?, variant });
        }
    }
    Ok(runs)
}
