//! Replays a trace against a scenario's limits, sharing no code with the model.

use std::collections::{BTreeMap, BTreeSet};

use crate::generator::{Generated, find};
use crate::support::{Event, Run};

/// Allows for rounding in the trace's times.
const SLACK: f64 = 1e-9;

/// A message's time in one queue.
struct Stay<'a> {
    message: &'a str,
    deadline: f64,
    delivered: f64,
    size: i64,
    /// Those that certainly count towards the delivery limit.
    returns: i64,
    /// Whether they were over the limit at the last of them.
    is_spent: bool,
    /// The consumer and instance that have it unacked.
    holder: Option<(&'a str, u32)>,
}

/// One queue, or one shard.
struct Queue<'a> {
    scenario: &'a Generated,
    name: &'a str,
    stays: Vec<Stay<'a>>,
    /// Whether a requeue may have taken it past a limit at which it refuses publishes.
    overfilled: bool,
    /// When a consumer timeout may last have closed one of its channels.
    timed_out_at: Option<f64>,
}

/// Returns how many events it could check.
pub fn check(scenario: &Generated, run: &Run) -> usize {
    assert!(run.trace.is_sorted_by(|a, b| a.t <= b.t), "time runs backwards\n{}", run.source);
    check_downtime(scenario, run);
    let mut by_queue: BTreeMap<&str, Vec<(&Event, bool)>> = BTreeMap::new();
    // A dead letter or a republished message has lost its own TTL. The trace does not show a refusal that dead-letters.
    let (mut handled, hides_deaths) = (BTreeSet::new(), scenario.text.contains("reject-publish-dlx"));
    for event in &run.trace {
        if matches!(event.event.as_str(), "enqueue" | "deliver" | "ack" | "requeue" | "dead" | "remove") {
            let has_own_ttl = !hides_deaths && !handled.contains(&event.message);
            by_queue.entry(&event.queue).or_default().push((event, has_own_ttl));
        }
        if matches!(event.event.as_str(), "dead" | "fail" | "succeed" | "remove") {
            handled.insert(&event.message);
        }
    }
    by_queue.into_iter().map(|(name, events)| replay(scenario, run, name, &events)).sum()
}

fn events(scenario: &Generated) -> impl Iterator<Item = &toml::Value> {
    scenario.settings.get("event").into_iter().flat_map(|events| events.as_table().unwrap().values())
}

/// A broker that is down does nothing.
fn check_downtime(scenario: &Generated, run: &Run) {
    for restart in events(scenario).filter(|event| event.get("restart").is_some()) {
        let span = |key| restart.get(key).map(seconds);
        let (at, lasts, every) = (span("at").unwrap(), span("for").unwrap_or(0.0), span("every").unwrap_or(f64::MAX));
        for event in run.trace.iter().filter(|event| !event.queue.is_empty()) {
            let is_down = (SLACK..lasts - SLACK).contains(&((event.t - at + SLACK / 2.0) % every));
            let is_by_client = matches!(event.event.as_str(), "start" | "succeed" | "fail");
            assert!(!is_down || is_by_client, "the broker is down: {event:?}\n{}", run.source);
        }
    }
}

pub fn seconds(span: &toml::Value) -> f64 {
    span.as_str().map_or(0.0, |text| humantime::parse_duration(text).unwrap().as_secs_f64())
}

/// The greatest value that a limit may have had from `from` to `to`. A limit that is not set is infinite.
fn loosest(scenario: &Generated, [section, name, key]: [&str; 3], from: f64, to: f64) -> f64 {
    let number = |value: &toml::Value| value.as_integer().map_or_else(|| seconds(value), |count| count as f64);
    let (path, mut greatest, mut is_replaced) = (format!("set.{section}.{name}.{key}"), 0.0, false);
    let changes = Vec::from_iter(events(scenario).filter_map(|event| Some((event, find(event, &path)?))));
    // A ramp starts from whichever value was in force.
    let ramps = changes.iter().any(|(event, _)| event.get("over").is_some());
    for (event, value) in changes {
        let span = |key| event.get(key).map_or(f64::INFINITY, seconds);
        let starts = std::iter::successors(Some(span("at")), |start| Some(start + span("every")));
        for start in starts.take_while(|&start| start <= to + SLACK) {
            if ramps || from <= start + span("for") + SLACK {
                greatest = number(value).max(greatest);
            }
            is_replaced |= !ramps && start + SLACK < from && to + SLACK < start + span("for");
        }
    }
    if is_replaced { greatest } else { scenario.get(section, name, key).map_or(f64::INFINITY, number).max(greatest) }
}

fn shortest_timeout(scenario: &Generated) -> f64 {
    let changes = events(scenario).filter_map(|event| find(event, "set.broker.consumer_timeout"));
    changes.chain(scenario.settings["broker"].get("consumer_timeout")).map(seconds).fold(f64::INFINITY, f64::min)
}

fn replay(scenario: &Generated, run: &Run, name: &str, events: &[(&Event, bool)]) -> usize {
    let mut queue = Queue {
        scenario,
        name: name.split('.').next().unwrap(),
        stays: Vec::new(),
        overfilled: false,
        timed_out_at: None,
    };
    for (index, &(event, has_own_ttl)) in events.iter().enumerate() {
        // Two copies of a message have one name, so the trace no longer says which of them an event is about.
        if event.event == "enqueue" && queue.stays.iter().any(|stay| stay.message == event.message) {
            return index;
        }
        let at_rest = events.get(index + 1).is_none_or(|next| next.0.t > event.t);
        if let Err(fault) =
            queue.follow(event, has_own_ttl).and_then(|()| if at_rest { queue.check_length(event.t) } else { Ok(()) })
        {
            panic!("{fault}: {event:?}\n{}", run.source);
        }
    }
    let unacked = queue.stays.iter().filter(|stay| stay.holder.is_some()).count();
    run.has(&format!("queue.\"{name}\".unacked={unacked} queue.\"{name}\".depth={}", queue.stays.len()));
    events.len()
}

fn require(holds: bool, fault: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(fault) }
}

impl<'a> Queue<'a> {
    fn text(&self, key: &str) -> Option<&str> {
        self.scenario.get("queue", self.name, key)?.as_str()
    }

    fn limit(&self, key: &str, from: f64, to: f64) -> f64 {
        loosest(self.scenario, ["queue", self.name, key], from, to)
    }

    fn follow(&mut self, event: &'a Event, has_own_ttl: bool) -> Result<(), &'static str> {
        if event.event == "enqueue" {
            let producer = event.message.split('#').next().unwrap();
            let size = self.scenario.get("producer", producer, "size").unwrap().as_integer().unwrap();
            // It got its own TTL when it was published, which may be long ago.
            let own_ttl = loosest(self.scenario, ["producer", producer, "ttl"], 0.0, event.t);
            let ttl = self.limit("ttl", event.t, event.t).min(if has_own_ttl { own_ttl } else { f64::INFINITY });
            let (message, deadline) = (&event.message, event.t + ttl);
            self.stays.push(Stay {
                message,
                deadline,
                delivered: 0.0,
                size,
                returns: 0,
                is_spent: false,
                holder: None,
            });
            return Ok(());
        }
        let index = self.stays.iter().position(|stay| stay.message == event.message).ok_or("not in the queue")?;
        let worker = Some((event.consumer.as_str(), event.instance));
        match (event.event.as_str(), event.reason.as_str()) {
            ("deliver", _) => return self.deliver(index, event),
            ("ack" | "requeue", _) => require(self.stays[index].holder == worker, "settled by a stranger")?,
            ("remove", _) | (_, "expired" | "maxlen") => {
                require(self.stays[index].holder.is_none(), "dropped while unacked")?
            }
            _ => require(self.stays[index].holder.is_some(), "rejected while ready")?,
        }
        if event.event == "requeue" {
            let nacks_count = self.scenario.settings["broker"]["version"].as_str() != Some("4.3");
            let rejects = self.scenario.get("consumer", &event.consumer, "requeue_with").is_some();
            // On 4.3 a timeout does not count. It returns the overdue message first, and then the channel's others.
            if event.t - self.stays[index].delivered + SLACK >= shortest_timeout(self.scenario) {
                self.timed_out_at = Some(event.t);
            }
            if nacks_count || rejects && self.timed_out_at != Some(event.t) {
                self.stays[index].returns += 1;
                self.stays[index].is_spent =
                    self.stays[index].returns as f64 > self.limit("delivery_limit", event.t, event.t);
            }
            (self.stays[index].holder, self.overfilled) = (None, true);
        } else {
            self.stays.remove(index);
        }
        Ok(())
    }

    fn deliver(&mut self, index: usize, event: &'a Event) -> Result<(), &'static str> {
        let worker = Some((event.consumer.as_str(), event.instance));
        let stay = &mut self.stays[index];
        require(std::mem::replace(&mut stay.holder, worker).is_none(), "delivered while unacked")?;
        stay.delivered = event.t;
        require(event.t <= stay.deadline + SLACK, "delivered after it expired")?;
        require(!stay.is_spent, "delivered beyond the limit")?;

        // An instance that is still finishing shares its number with the one that replaces it.
        let is_set = |key| self.scenario.text.contains(&format!("set.consumer.{}.{key}", event.consumer));
        let is_scaled = is_set("instances")
            || is_set("prefetch")
            || self.scenario.uses(&format!("deploy.consumer='{}'", event.consumer))
            || self.scenario.get("consumer", &event.consumer, "autoscale").is_some();
        let prefetch = self.scenario.get("consumer", &event.consumer, "prefetch").unwrap().as_integer().unwrap();
        let held = self.stays.iter().filter(|stay| stay.holder == worker).count() as i64;
        require(is_scaled || prefetch == 0 || held <= prefetch, "delivered beyond the prefetch")
    }

    fn check_length(&mut self, now: f64) -> Result<(), &'static str> {
        // A queue that refuses publishes keeps what it took in under a higher limit.
        let drops = matches!(self.text("overflow"), None | Some("drop-head"));
        let limit = |key| self.limit(key, if drops { now } else { 0.0 }, now);
        let ready = || self.stays.iter().filter(|stay| stay.holder.is_none());
        let within = ready().count() as f64 <= limit("max_length")
            && ready().map(|stay| stay.size).sum::<i64>() as f64 <= limit("max_bytes");
        self.overfilled &= !within;
        let may_exceed = match (self.text("type"), self.text("overflow")) {
            (Some("quorum"), Some("reject-publish")) => true,
            // What a restart returns to a queue is only dropped at boot.
            _ if self.overfilled && self.scenario.uses("restart") => true,
            (Some("quorum"), _) => self.scenario.get("queue", self.name, "delayed_retry").is_some(),
            _ if drops => false,
            _ => self.overfilled,
        };
        require(within || may_exceed, "longer than its limit")
    }
}
