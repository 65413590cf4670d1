//! Turns a scenario into what the reference applications are told: their settings, and what to do when.

use queuelab::base::time::{NEVER, Time, from_nanos};
use queuelab::scenario::timeline::{Occurrence, Timeline};
use queuelab::scenario::{NodeFailure, NodeFault, Scenario, ServiceState};

use crate::cases::Run;
use crate::summary::TraceLine;

/// The script itself carries these out.
const CONSUMER_KEYS_PLAYED: [&str; 4] = ["from", "instances", "calls", "new_group"];
const PRODUCER_KEYS_PLAYED: [&str; 9] = ["to", "rate", "arrivals", "count", "start", "stop", "poison", "keys", "size"];

/// A number is the index of a consumer's process.
pub enum Action {
    TellProducer(String),
    TellConsumers(&'static str),
    Start(usize),
    Stop(usize),
    Kill(usize),
    /// A command of `.ci/cluster`, and its node.
    Cluster(&'static str, usize),
}

#[derive(Default)]
pub struct Script {
    pub actions: Vec<(Time, Action)>,
    /// For each process of the consumer, its instance. The first ones run from the start.
    pub instances: Vec<usize>,
}

impl Script {
    /// The producer sends exactly what was sent in the simulation.
    pub fn new(scenario: &Scenario, trace: &[TraceLine]) -> Self {
        let mut script = Self::default();
        let mut sent = std::collections::BTreeSet::new();
        for line in trace.iter().filter(|line| line.event == "publish" && sent.insert(&line.message)) {
            let producer = scenario.producers.iter().find(|it| line.message.starts_with(&format!("{}#", it.name)));
            let (producer, key) =
                (producer.expect("it has sent this"), line.key.map_or("-".into(), |key| key.to_string()));
            let command = format!("send {} {key} {} {}", line.message, producer.poison > 0.0, producer.size);
            script.actions.push((from_nanos(line.t * 1e9), Action::TellProducer(command)));
        }
        script.add_events(scenario.clone());
        script.actions.sort_by_key(|action| action.0);
        script
    }

    fn add_events(&mut self, mut scenario: Scenario) {
        let mut timeline = Timeline::new(&scenario);
        self.instances = (0..scenario.consumers[0].instances as usize).collect();
        let mut running = Vec::from_iter(self.instances.iter().copied());
        let mut crashed: Vec<(Occurrence, usize)> = Vec::new();
        while timeline.next_due() != NEVER {
            let (now, events) = (timeline.next_due(), timeline.advance(&mut scenario));
            for variable in &events.changed {
                let action = match variable.key() {
                    "state" if scenario.services[0].state == ServiceState::Up => Action::TellConsumers("up"),
                    "state" => Action::TellConsumers("down"),
                    "partitions" => Action::TellProducer(format!("partitions {}", scenario.topics[0].partitions)),
                    "instances" => continue,
                    key => panic!("the applications cannot change `{key}`"),
                };
                self.actions.push((now, action));
            }
            let failure = |it: &Occurrence| scenario.events[it.event].fail_node;
            for NodeFailure { node, how } in events.ended.iter().filter_map(failure) {
                self.actions
                    .push((now, Action::Cluster(if how == NodeFault::Freeze { "thaw" } else { "start" }, node)));
            }
            for NodeFailure { node, how } in events.started.iter().filter_map(failure) {
                let command = match how {
                    NodeFault::Stop => "stop",
                    NodeFault::Kill => "kill",
                    NodeFault::Freeze => "freeze",
                };
                self.actions.push((now, Action::Cluster(command, node)));
            }
            crashed.retain(|crash| !events.ended.contains(&crash.0));
            for &event in &events.started {
                let count = scenario.events[event.event]
                    .crash_of(0)
                    .map_or(0, |crash| crash.rounded_up(running.len() as u64) as usize);
                running.sort_by_key(|&process| self.instances[process]);
                for process in running.drain(..count.min(running.len())) {
                    crashed.push((event, self.instances[process]));
                    self.actions.push((now, Action::Kill(process)));
                }
            }
            let consumer = &scenario.consumers[0];
            for process in running.extract_if(.., |process| self.instances[*process] >= consumer.instances as usize) {
                self.actions.push((now, Action::Stop(process)));
                // RocketMQ's client counts the grace period itself.
                self.actions.extend(consumer.polls.then(|| (now + consumer.grace, Action::Kill(process))));
            }
            for instance in 0..consumer.instances as usize {
                if !running.iter().any(|&process| self.instances[process] == instance)
                    && !crashed.iter().any(|it| it.1 == instance)
                {
                    running.push(self.instances.len());
                    self.actions.push((now, Action::Start(self.instances.len())));
                    self.instances.push(instance);
                }
            }
        }
    }
}

/// The settings that the file names, as `KEY=VALUE`.
pub fn consumer_settings(run: &Run) -> Vec<String> {
    let is_killed = |key: &str| key == "grace" && run.scenario.consumers[0].polls;
    settings(run, "consumer", &run.scenario.consumers[0].name, |key| {
        CONSUMER_KEYS_PLAYED.contains(&key) || is_killed(key)
    })
}

pub fn producer_settings(run: &Run) -> Vec<String> {
    let partitions = run.scenario.topics.first().map(|topic| format!("partitions={}", topic.partitions));
    let named = settings(run, "producer", &run.scenario.producers[0].name, |key| PRODUCER_KEYS_PLAYED.contains(&key));
    named.into_iter().chain(partitions).chain(placement(&run.scenario)).collect()
}

/// Where on a cluster the producer's application makes the topic or the queue.
fn placement(scenario: &Scenario) -> Vec<String> {
    match (scenario.broker.nodes, scenario.topics.first(), &scenario.queues[0]) {
        (1, ..) => Vec::new(),
        (_, Some(topic), _) => vec![
            format!("home={}", topic.node),
            format!("replicas={}", topic.replicas),
            format!("min_insync_replicas={}", topic.min_insync_replicas),
        ],
        (_, None, queue) => vec![format!("home={}", queue.node.unwrap_or(0)), format!("quorum={}", queue.quorum)],
    }
}

fn settings(run: &Run, section: &str, name: &str, is_played: impl Fn(&str) -> bool) -> Vec<String> {
    let mut named = std::collections::BTreeMap::new();
    let changes = run.file.get("variant").and_then(|variants| variants.get(&run.variant)?.get("set")?.as_table());
    for table in [Some(&run.file), changes].into_iter().filter_map(|top| top?.get(section)?.get(name)?.as_table()) {
        for (key, value) in table.iter().filter(|(key, _)| !is_played(key)) {
            match value.as_table() {
                Some(inner) => named.extend(inner.iter().map(|(part, value)| (format!("{key}.{part}"), plain(value)))),
                None => _ = named.insert(key.clone(), plain(value)),
            }
        }
    }
    named.into_iter().map(|(key, value)| format!("{key}={value}")).collect()
}

/// A time becomes milliseconds, and a size bytes.
fn plain(value: &toml::Value) -> String {
    match value {
        toml::Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        toml::Value::String(text) => (humantime::parse_duration(text).map(|time| time.as_millis().to_string()))
            .or_else(|_| text.parse::<bytesize::ByteSize>().map(|size| size.as_u64().to_string()))
            .unwrap_or_else(|_| text.clone()),
        other => other.to_string(),
    }
}
