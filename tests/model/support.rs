//! Runs a scenario and gives its results and its trace.

use std::io::{Read, Seek};

use queuelab::engine::metrics::TraceWriter;
use queuelab::results::{Measured, Results, Series};
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::{Watch, simulate};
use serde::Deserialize;

/// One queue on a broker that takes no time, so that expected times are exact.
const BENCH: &str = "duration = '10s'\n[broker]\nrtt = 0\nqueue_rate = 'unlimited'\n[queue.q]\n";

/// Consumer `c` subscribes after one second, to whatever has piled up.
pub const JOINS_LATE: &str = "consumer.c.instances=0; event.join={at='1s', set.consumer.c.instances=1}";

/// A version of RabbitMQ, and the type of queue `q`.
#[derive(Clone, Copy)]
pub struct Broker {
    pub version: &'static str,
    pub kind: &'static str,
}

const fn broker(version: &'static str, kind: &'static str) -> Broker {
    Broker { version, kind }
}

pub const CLASSIC: [Broker; 3] = [broker("3.13", "classic"), broker("4.2", "classic"), broker("4.3", "classic")];
pub const QUORUM: [Broker; 3] = [broker("3.13", "quorum"), broker("4.2", "quorum"), broker("4.3", "quorum")];

pub fn brokers() -> impl Iterator<Item = Broker> {
    CLASSIC.into_iter().chain(QUORUM)
}

/// Pairs every broker with its answer: one for classic queues, and one for each version's quorum queues.
pub fn answers<T: Copy>(classic: T, quorum: [T; 3]) -> impl Iterator<Item = (Broker, T)> {
    brokers().zip([classic; 3].into_iter().chain(quorum))
}

impl Broker {
    /// As [`run`]. `KIND` in a setting stands for the type of queue.
    pub fn run(self, settings: &[&str]) -> Run {
        let settings = format!("broker.version='{}'; queue.q.type=KIND; {}", self.version, settings.join(";"));
        run(&[&settings.replace("KIND", &format!("'{}'", self.kind))])
    }
}

/// Runs the bench with settings in the form of `--set`, separated by semicolons.
pub fn run(settings: &[&str]) -> Run {
    run_file(BENCH, "base", &settings.join(";"))
}

pub fn run_file(text: &str, variant: &str, settings: &str) -> Run {
    let source = format!("{text}\nvariant {variant}, with {settings}");
    let settings = settings.split(';').map(str::trim).filter(|setting| !setting.is_empty());
    let overrides: Result<Vec<_>, _> = settings.map(|setting| Override::parse("--set", setting)).collect();
    let scenario = overrides.and_then(|overrides| ScenarioFile::parse(text)?.scenario(variant, &overrides));
    let scenario = scenario.unwrap_or_else(|problem| panic!("{}\n{source}", problem.styled()));

    let mut file = tempfile::tempfile().unwrap();
    let trace = Some(TraceWriter::new(Box::new(file.try_clone().unwrap()), &scenario));
    let measured = simulate(&scenario, Watch { trace, ..Watch::default() });
    let Measured { results, series, .. } = measured.unwrap_or_else(|stopped| panic!("{stopped}\n{source}"));
    let mut lines = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut lines)).unwrap();
    Run { source, results, series, trace: lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect() }
}

/// A line of the trace.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Event {
    pub t: f64,
    pub event: String,
    pub message: String,
    pub queue: String,
    pub consumer: String,
    pub instance: u32,
    pub attempt: u32,
    pub reason: String,
    pub key: Option<u32>,
}

pub struct Run {
    /// What was run, for failure messages.
    pub source: String,
    pub results: Results,
    pub series: Series,
    pub trace: Vec<Event>,
}

impl Run {
    /// The events that a filter selects: a kind of event, then optionally a queue, consumer or message.
    pub fn events<'a>(&'a self, filter: &'a str) -> impl Iterator<Item = &'a Event> {
        let (kind, name) = filter.split_once(' ').unwrap_or((filter, ""));
        self.trace.iter().filter(move |event| {
            event.event == kind
                && (name.is_empty() || name == event.queue || name == event.consumer || name == event.message)
        })
    }

    pub fn times(&self, filter: &str) -> Vec<f64> {
        self.events(filter).map(|event| event.t).collect()
    }

    /// Asserts results written as `path=value`, or `path=value~tolerance`.
    #[track_caller]
    pub fn has(&self, figures: &str) -> &Self {
        for figure in figures.split_whitespace() {
            let (path, value) = figure.split_once('=').unwrap();
            let (value, tolerance) = value.split_once('~').unwrap_or((value, "1e-6"));
            let actual = self.results.value(path);
            let close = (actual - value.parse::<f64>().unwrap()).abs() <= tolerance.parse().unwrap();
            assert!(close, "expected {figure}, found {actual}\n{}", self.source);
        }
        self
    }

    /// Asserts the messages of the selected events. `m2` is `m#2`, and a final `...` allows more.
    #[track_caller]
    pub fn order(&self, filter: &str, expected: &str) -> &Self {
        self.sequence(self.events(filter).map(|event| event.message.replace('#', "")), expected)
    }

    /// Asserts which consumers got the deliveries.
    #[track_caller]
    pub fn receivers(&self, expected: &str) -> &Self {
        self.sequence(self.events("deliver").map(|event| event.consumer.clone()), expected)
    }

    /// Asserts the times of the selected events, in seconds.
    #[track_caller]
    pub fn at(&self, filter: &str, expected: &str) -> &Self {
        self.sequence(self.events(filter).map(|event| ((event.t * 1e6).round() / 1e6).to_string()), expected)
    }

    #[track_caller]
    pub fn sequence(&self, actual: impl Iterator<Item = String>, expected: &str) -> &Self {
        let known = expected.strip_suffix("...");
        let limit = known.map_or(usize::MAX, |known| known.split_whitespace().count());
        assert_eq!(Vec::from_iter(actual.take(limit)).join(" "), known.unwrap_or(expected).trim(), "{}", self.source);
        self
    }
}

/// `m1 m2 m3` for `1..=3`.
pub fn messages(numbers: std::ops::RangeInclusive<u32>) -> String {
    Vec::from_iter(numbers.map(|number| format!("m{number}"))).join(" ")
}
