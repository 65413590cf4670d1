//! Runs one of the cases, on the model or on the broker.

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::*;

/// A major and a minor number.
pub type Version = (u32, u32);

const MODELLED: [Version; 2] = [(3, 13), (4, 2)];

pub struct Case {
    /// The oldest RabbitMQ that behaves so.
    pub since: Version,
    /// TOML, in which `;` also ends a line.
    pub scenario: &'static str,
    /// An event of the trace, optionally with its consumer or queue, and the messages that it happens to, in order.
    /// `m1` is the first message of the producer `m`, and a closing `...` allows more.
    pub order: &'static [(&'static str, &'static str)],
    /// Results, as `PATH=COUNT` with spaces between.
    pub counts: &'static str,
}

pub const ANY_VERSION: Case = Case { since: (3, 0), scenario: "", order: &[], counts: "" };

static BROKER_VERSION: LazyLock<Version> = LazyLock::new(|| {
    let report = Sandbox::new(SMALL).run(&["live", "scenario.toml", "--json", "--url", &broker_url()]).json();
    let version = report["live"]["broker"].as_str().unwrap().trim_start_matches("RabbitMQ ");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap());
    (numbers.next().unwrap(), numbers.next().unwrap())
});

impl Case {
    fn is_kafka(&self) -> bool {
        self.scenario.contains("kind='kafka'")
    }

    pub fn check_model(&self) {
        if self.is_kafka() {
            return self.check(&["run", "--set", "broker.version='4.2'"]);
        }
        for (major, minor) in MODELLED.into_iter().filter(|&version| version >= self.since) {
            self.check(&["run", "--set", &format!("broker.version='{major}.{minor}'")]);
        }
    }

    pub fn check_broker(&self) {
        if self.is_kafka() {
            return self.check(&["live", "--url", &kafka_url()]);
        }
        if *BROKER_VERSION < self.since {
            return eprintln!("skipped: this holds from RabbitMQ {}.{} on", self.since.0, self.since.1);
        }
        self.check(&["live", "--url", &broker_url()]);
    }

    fn check(&self, command: &[&str]) {
        let sandbox = Sandbox::new(&self.scenario.replace(';', "\n"));
        let report = sandbox.run(&[command, &["scenario.toml", "--json", "--trace", "trace.jsonl"]].concat()).json();
        let context = format!("{} {}", command[0], report.get("live").map_or(command[2].into(), Value::to_string));

        let trace: Vec<Value> =
            sandbox.read("trace.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for (selector, expected) in self.order {
            let mut seen = messages(&trace, selector);
            if expected.ends_with("...") {
                seen.truncate(expected.split(' ').count() - 1);
                seen.push("...".into());
            }
            assert_eq!(seen.join(" "), *expected, "`{selector}` in {context}");
        }
        for count in self.counts.split_whitespace().chain(["total.lost_by.unexplained=0"]) {
            let (path, expected) = count.split_once('=').unwrap();
            let result = path.split('.').fold(&report["variants"][0]["results"], |value, key| &value[key]);
            assert_eq!(result.as_f64(), Some(expected.parse().unwrap()), "{path} in {context}");
        }
    }
}

fn messages(trace: &[Value], selector: &str) -> Vec<String> {
    let (event, place) = selector.split_once(' ').map_or((selector, None), |(event, place)| (event, Some(place)));
    let is_selected = |entry: &&Value| {
        entry["event"] == event && place.is_none_or(|place| entry["consumer"] == place || entry["queue"] == place)
    };
    trace.iter().filter(is_selected).map(|entry| entry["message"].as_str().unwrap().replace('#', "")).collect()
}

/// Each entry becomes the tests `NAME::model` and `NAME::broker`.
macro_rules! cases {
    ($($name:ident { $($field:ident: $value:expr),* $(,)? })*) => {$(
        mod $name {
            use crate::conformance::{ANY_VERSION, Case};

            #[allow(clippy::needless_update)]
            const CASE: Case = Case { $($field: $value,)* ..ANY_VERSION };

            #[test]
            fn model() {
                CASE.check_model();
            }

            #[test]
            #[ignore = "needs a broker"]
            fn broker() {
                CASE.check_broker();
            }
        }
    )*};
}
pub(crate) use cases;
