//! What holds in any scenario. `QUEUELAB_CASES=20000 cargo test --test model properties` tries more of them.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::checker::check;
use crate::generator::{Generated, generate, logs, mended};
use crate::support::{Run, run_file};

const CASES: u64 = 300;

pub fn cases() -> u64 {
    std::env::var("QUEUELAB_CASES").map_or(CASES, |cases| cases.parse().expect("a number of cases"))
}

fn run_twice(scenario: &Generated) -> Run {
    let [run, again] = [(); 2].map(|()| run_file(&scenario.text, "base", ""));
    let bits = |run: &Run| Vec::from_iter(run.results.0.values().map(|figure| figure.value.to_bits()));
    assert!(run.trace == again.trace && bits(&run) == bits(&again), "a rerun differs\n{}", run.source);
    run
}

#[test]
fn random_scenarios_balance_keep_their_limits_and_repeat() {
    let checked = (0..cases()).into_par_iter().map(|seed| {
        let scenario = generate(seed);
        let run = run_twice(&scenario);
        check_identities(&run);
        run.has(&format!("total.lost={}", run.events("lost").count()));
        for queue in queues(&run) {
            let settled = "acked requeued dead.rejected dead.delivery_limit unacked";
            run.has(&format!("{queue}.delivered={}", sum(&run, &queue, settled)));
        }
        check_causes(&scenario, &run);
        check(&scenario, &run)
    });
    assert!(checked.sum::<usize>() as u64 > 200 * cases(), "the checker saw too little to mean anything");
}

#[test]
fn random_scenarios_drain_once_their_faults_stop() {
    (0..cases()).into_par_iter().for_each(|seed| {
        let scenario = mended::generate(seed);
        let run = run_file(&scenario.text, "base", "");
        check_identities(&run);
        // An outbox, and a queue that dead-letters at least once, keep what has nowhere to go.
        if !scenario.uses("dead_letter_strategy") {
            queues(&run).for_each(|queue| _ = run.has(&format!("{queue}.ready=0 {queue}.unacked=0")));
            if !scenario.uses("resend") {
                run.has("total.unfinished=0");
            }
        }
    });
}

#[test]
fn random_scenarios_on_logs_balance_drain_and_repeat() {
    let rebalances: f64 = (0..cases()).into_par_iter().map(check_on_a_log).sum();
    assert!(rebalances > cases() as f64, "too few rebalances to mean anything");
}

/// Returns the first group's rebalances.
fn check_on_a_log(seed: u64) -> f64 {
    let scenario = logs::generate(seed);
    let run = run_twice(&scenario);
    check_identities(&run);
    check_causes_on_logs(&scenario, &run);
    run.has("total.unfinished=0");
    for name in scenario.settings["consumer"].as_table().unwrap().keys() {
        run.has(&format!("consumer.{name}.lag=0 consumer.{name}.retrying=0"));
    }
    queues(&run).for_each(|queue| _ = run.has(&format!("{queue}.unacked=0")));
    if sum(&run, "total", "lost parked") == 0.0 {
        let handled: BTreeSet<_> = run.events("succeed c0").map(|event| &event.message).collect();
        run.has(&format!("producer.p0.created={}", handled.iter().filter(|name| name.starts_with("p0")).count()));
    }
    run.results.value("consumer.c0.rebalances")
}

fn sum(run: &Run, prefix: &str, names: &str) -> f64 {
    names.split(' ').map(|name| run.results.value(&format!("{prefix}.{name}"))).sum()
}

fn queues(run: &Run) -> impl Iterator<Item = String> {
    let paths = run.results.0.keys().filter(|path| path.0[0] == "queue" && path.0[2] == "entered");
    paths.map(|path| format!("queue.\"{}\"", path.0[1]))
}

fn check_identities(run: &Run) {
    let sum = |prefix: &str, names: &str| sum(run, prefix, names);
    run.has(&format!("total.messages={}", sum("total", "succeeded parked lost unfinished")));
    let losses = run.results.0.iter().filter(|(path, _)| path.0[..2] == ["total", "lost_by"]);
    run.has(&format!("total.lost={}", losses.map(|(_, figure)| figure.value).sum::<f64>()));
    run.has(&format!("total.attempts={}", run.events("start").count()));
    run.has(&format!("total.delivered={}", run.events("deliver").count()));
    for path in run.results.0.keys().filter(|path| path.0[0] == "consumer" && path.0[2] == "attempts") {
        let (name, consumer) = (&path.0[1], format!("consumer.{}", path.0[1]));
        let successes = run.events(&format!("succeed {name}")).count();
        assert_eq!(sum(&consumer, "succeeded duplicates"), successes as f64, "{}", run.source);
        let is_overworked = sum(&consumer, "utilization") > 1.0 + 1e-9;
        assert!(!is_overworked, "{consumer} is more than fully occupied\n{}", run.source);
    }
    for queue in queues(run) {
        let ways_out = "acked dead.rejected dead.expired dead.maxlen dead.delivery_limit removed ready unacked";
        run.has(&format!("{queue}.entered={}", sum(&queue, ways_out)));
    }
}

/// A message is only lost in a way that the scenario allows for.
fn check_causes(scenario: &Generated, run: &Run) {
    for (cause, keys) in [
        ("restart", "restart"),
        ("purged", "purge"),
        ("queue_expired", "expires"),
        ("auto_ack", "auto_ack"),
        ("swallowed", "on_failure='ack' on_poison='ack' dedup"),
        ("rejected", "on_failure='reject' on_poison='reject' retry.via='dead-letter'"),
        ("unexplained", "nothing"),
    ] {
        if !keys.split(' ').any(|key| scenario.uses(key)) {
            run.has(&format!("total.lost_by.{cause}=0"));
        }
    }
}

fn check_causes_on_logs(scenario: &Generated, run: &Run) {
    let uses = |keys: &str| keys.split(' ').any(|key| scenario.uses(key));
    let is_kafka = uses("kind='kafka'");
    let skips_new_partitions = uses("set.topic") && uses("offset_reset='latest'");
    let allowed = [
        ("restart", uses("restart") && !is_kafka),
        ("purged", uses("purge")),
        ("retention", uses("retention")),
        ("swallowed", uses("on_failure='ack' on_poison='ack' dedup")),
        ("rejected", is_kafka && uses("on_failure='reject' on_poison='reject'")),
        // A rewind to a time that the group has not reached moves it forward.
        ("skipped", uses("commit='before' rewind.to='8s'") || skips_new_partitions),
    ];
    let explained = allowed.iter().filter(|cause| cause.1).map(|cause| sum(run, "total.lost_by", cause.0));
    run.has(&format!("total.lost={}", explained.sum::<f64>()));
}
