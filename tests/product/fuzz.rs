//! The parsers, on text that is nearly right. `PROPTEST_CASES=20000 cargo test --test product fuzz` tries more of it.

use proptest::prelude::*;
use proptest::sample::select;
use queuelab::base::path::Path;
use queuelab::base::problem::{Problem, Source};
use queuelab::base::units::Unit;
use queuelab::scenario::range::{Range, sweep_values};
use queuelab::scenario::{BASE, Override, Scenario, ScenarioFile};
use serde_json::{Value, json};

use crate::support::*;

#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "1", "2", "50", "0.5", "1,5", "1_000", "-1", "-0", "1e308", "1e-320", "1e18", "nan", "inf", "4294967296",
    "9223372036854775807", "18446744073709551616", "1700000000", "unlimited", "never", "",
];
const UNITS: &[&str] =
    &["", "", "", "ns", "ms", "s", " S", "d", "y", "%", "/s", "/0s", "/1ns", "/", "KiB", "EB", "µs", "K"];
#[rustfmt::skip]
const SETTINGS: &[&str] = &[
    "duration", "warmup", "interval", "producer.app.rate", "producer.app.size", "producer.app.count", "producer.app.keys",
    "producer.app.cost", "consumer.worker.failure", "consumer.worker.processing", "consumer.worker.instances",
    "consumer.worker.processing.exponential", "queue.jobs.ttl", "queue.jobs.max_bytes", "queue.jobs.shards",
];

fn quantity() -> impl Strategy<Value = String> {
    let likely = (select(NUMBERS), select(UNITS)).prop_map(|(number, unit)| format!("{number}{unit}"));
    prop_oneof![8 => likely, 1 => "[-0-9.,:e%/ smh'\"\\[\\]{}=]{0,12}", 1 => ".{0,6}"]
}

/// Showing a refusal cuts the text at its span, which may go wrong too.
fn accepted<T>(read: Result<T, Problem>) -> Option<T> {
    read.map_err(|problem| assert!(problem.styled().contains("error"))).ok()
}

fn small_with(setting: &str) -> Option<Scenario> {
    accepted(Override::parse("--set", setting).and_then(|set| ScenarioFile::parse(SMALL)?.scenario(BASE, &[set])))
}

fn moment() -> impl Strategy<Value = String> {
    prop_oneof![quantity(), "[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}([ T][0-9]{2}:[0-9]{2}(:[0-9]{2})?(Z|\\+23:59)?)?"]
}

/// Mostly sound rows, so that a flaw in a late one is reached.
fn recording() -> impl Strategy<Value = String> {
    let row = (prop::option::weighted(0.15, moment()), prop::option::weighted(0.3, quantity()));
    let headings = select(&["", "time,rate\n", "Time;x (req/min)\r\n", "sep=;\n", "\u{feff}\"t\",\"a\",\"b\"\n"][..]);
    (headings, select(&[",", ",", ";", "\t", "json"][..]), prop::collection::vec(row, 0..6)).prop_map(
        |(heading, mark, rows)| {
            let rows = rows.into_iter().enumerate();
            let rows = rows.map(|(at, (time, value))| [time.unwrap_or(at.to_string()), value.unwrap_or("7".into())]);
            match mark {
                "json" => json!({ "data": { "result": [{ "values": Vec::from_iter(rows) }] } }).to_string(),
                _ => heading.to_string() + &Vec::from_iter(rows.map(|row| row.join(mark))).join("\n"),
            }
        },
    )
}

fn definitions() -> impl Strategy<Value = Value> {
    let name = || select(&["a", "b", "a.wait", "", "amq.topic", "#.*", "\"\n]", "(", "amqp://u:hunter'2@h"][..]);
    let value = prop_oneof![
        name().prop_map(Value::from),
        select(&[-1, 0, 5000, i64::MAX][..]).prop_map(Value::from),
        select(vec![json!(null), json!(1e300), json!("quorum"), json!({ "password": "hunter2" })]),
    ];
    let keys =
        "message-ttl expires max-length dead-letter-exchange dead-letter-routing-key queue-type delivery-limit match";
    let keys = keys.split(' ').map(|key| format!("x-{key}")).chain(["alternate-exchange".into()]);
    let arguments = prop::collection::btree_map(select(Vec::from_iter(keys)), value, 0..3);
    let kind = select(&["direct", "topic", "fanout", "headers", "x-consistent-hash", "x-delayed-message"][..]);
    let queue =
        (name(), arguments.clone()).prop_map(|(name, arguments)| json!({ "name": name, "arguments": arguments }));
    let exchange = (name(), kind, arguments.clone())
        .prop_map(|(name, kind, arguments)| json!({ "name": name, "type": kind, "arguments": arguments }));
    let binding = ([name(), name(), name()], select(&["queue", "exchange"][..]), arguments).prop_map(|([from, to, key], kind, arguments)| {
        json!({ "source": from, "destination": to, "destination_type": kind, "routing_key": key, "arguments": arguments })
    });
    let policy = name().prop_map(|pattern| json!({ "pattern": pattern, "definition": { "max-length": 3 } }));
    use prop::collection::vec;
    (vec(queue, 1..4), vec(exchange, 0..4), vec(binding, 0..5), vec(policy, 0..2)).prop_map(|(queues, exchanges, bindings, policies)| {
        json!({ "queues": queues, "exchanges": exchanges, "bindings": bindings, "policies": policies })
    })
}

proptest! {
    #[test]
    fn a_value_is_refused_or_is_a_number(setting in select(SETTINGS), value in quantity()) {
        if let Some(scenario) = small_with(&format!("{setting}={value}")) {
            prop_assert!(scenario.warmup < scenario.duration && scenario.duration <= queuelab::base::time::LONGEST);
            let settings = format!("{:?}{:?}", scenario.producers, scenario.consumers);
            prop_assert!(!settings.contains("NaN"), "{settings}");
        }
    }

    #[test]
    fn any_path_survives_printing(parts in prop::collection::vec("(?s).{0,4}|[a.'\" =\\\\]{0,4}", 1..4)) {
        let path = Path(parts.into());
        prop_assert_eq!(Path::parse(&path.to_string()), Ok(path));
    }

    #[test]
    fn a_path_is_refused_or_has_parts(text in "(queue|jobs|ttl|calls|0|[.'\"=#\\[\\]{}\n é]){0,8}") {
        prop_assert!(Path::parse(&text).ok().is_none_or(|path| !path.0.is_empty()));
        small_with(&format!("{text}=1"));
    }

    #[test]
    fn a_condition_is_refused_or_has_ordered_bounds(
        subject in "total\\.lost|[İ\"<. a]{0,5}",
        sign in select(&["<", "<=", "==", ">", ">=", " in ", " IN ", "="][..]),
        values in prop::collection::vec(quantity(), 1..3),
    ) {
        let text = Value::from(format!("{subject}{sign}{}", values.join("..")));
        for condition in small_with(&format!("expect=[{text}]")).iter().flat_map(|scenario| &scenario.expect) {
            for unit in [Unit::Count, Unit::Seconds, Unit::Share, Unit::PerSecond] {
                prop_assert!(accepted(condition.bounds(unit)).is_none_or(|bounds| bounds.low <= bounds.high));
            }
        }
    }

    #[test]
    fn a_range_is_refused_or_gives_numbers(
        [low, high] in [select(NUMBERS), select(NUMBERS)],
        unit in select(UNITS),
        step in prop::option::weighted(0.3, quantity()),
        share in 0.0..=1.0,
    ) {
        let step = step.map_or(String::new(), |step| format!(":{step}"));
        let option = Override::parse("--vary", &format!("x={low}{unit}..{high}{unit}{step}")).unwrap();
        prop_assert!(accepted(sweep_values(&option)).is_none_or(|(values, _)| !values.is_empty()));
        if let Some(range) = accepted(Range::parse(&option)) {
            let mut settings = accepted(range.candidates()).unwrap_or_default();
            settings.extend((range.low < range.high).then(|| range.at_share(share)));
            prop_assert!(settings.iter().all(|setting| setting.number.is_finite()));
        }
    }

    #[test]
    fn a_recording_is_refused_or_is_a_curve(text in recording(), counter: bool) {
        let desk = Desk::new();
        let file = desk.write("data", text).path("data");
        if let Some(curve) = accepted(observed(&file, "total.lost", None, counter)) {
            prop_assert!(curve.times.len() == curve.values.len() && curve.times.is_sorted_by(|a, b| a < b));
            prop_assert!(curve.values.iter().all(|value| *value >= 0.0 && (value * value).is_finite()));
        }
        let file = json!(file);
        small_with(&format!("producer.app.rate={{trace={file}, counter={counter}}}"));
        small_with(&format!("consumer.worker.processing={{samples={file}, column='rate', unit='ms'}}"));
    }

    #[test]
    fn definitions_are_refused_or_give_a_scenario_and_never_a_password(file in definitions()) {
        let imported = queuelab::brokers::import::import(&[Source::new("definitions.json", file.to_string())], &Default::default());
        if let Ok(text) = &imported {
            prop_assert!(ScenarioFile::parse(text).and_then(|file| file.scenario(BASE, &[])).is_ok(), "{text}");
        }
        let shown = imported.unwrap_or_else(|problem| problem.styled());
        prop_assert!(!shown.contains("hunter"), "{shown}");
    }
}
