//! What holds in any scenario. `QUEUELAB_CASES=20000 cargo test --test model properties` tries more of them.

use std::collections::BTreeSet;

use queuelab::base::path::Path;
use queuelab::scenario::ScenarioFile;
use queuelab::scenario::variable::{Owner, Variable};
use rayon::prelude::*;

use crate::checker::{check, seconds};
use crate::generator::{Generated, generate, logs, mended};
use crate::support::{Event, Run, run_file};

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
        run.has(&format!("total.lost={}", run.events("lost").count() - run.events("recover").count()));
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
fn random_scenarios_change_every_setting_that_an_event_may_change() {
    let changes = |generated: Generated| {
        let scenario = ScenarioFile::parse(&generated.text).and_then(|file| file.scenario("base", &[]));
        let events = scenario.unwrap_or_else(|problem| panic!("{}\n{}", problem.styled(), generated.text)).events;
        Vec::from_iter(events.into_iter().flat_map(|event| event.changes).map(|change| change.variable))
    };
    let scenarios = (0..CASES).into_par_iter().flat_map_iter(|seed| [generate(seed), logs::generate(seed)]);
    let changed: Vec<Variable> = scenarios.flat_map_iter(changes).collect();
    let all = Owner::ALL.into_iter().flat_map(|owner| Variable::all(&queuelab::brokers::dialects(), owner, 0));
    let name = |variable: &Variable| (variable.owner, variable.key());
    let missed = Vec::from_iter(all.filter(|wanted| !changed.iter().any(|variable| name(variable) == name(wanted))));
    assert!(missed.is_empty(), "no random scenario changes {missed:?}");
}

#[test]
fn random_scenarios_drain_once_their_faults_stop() {
    (0..cases()).into_par_iter().for_each(|seed| _ = check_drain(&mended::generate(seed)));
}

/// Few random scenarios are too slow to drain, so these make sure that each such outcome is checked.
#[test]
fn what_is_too_slow_to_drain_works_at_its_limit() {
    let resending = "producer.p={to='q', count=300, resend='1s'}\nqueue.q={}\nconsumer.c={from='q', prefetch=5}";
    let starved = "producer.p={to='q', count=2000}\nqueue.q={}
        consumer.c={from='q', prefetch=2, batch={size=20, wait='1s'}}";
    for (settings, rate) in [(resending, 5), (starved, 100)] {
        let text = format!("duration='12m'\ninterval='1m'\nbroker.queue_rate={rate}\n{settings}");
        assert_eq!(check_drain(&Generated { settings: text.parse().unwrap(), text }), 1);
    }
}

/// Returns how many queues are too slow to have drained.
fn check_drain(scenario: &Generated) -> usize {
    let run = run_file(&scenario.text, "base", "");
    check_identities(&run);
    let is_slow =
        |queue: &String| is_held_by_its_rate(scenario, &run, queue) || is_held_by_a_batch(scenario, &run, queue);
    let (slow, others): (Vec<_>, Vec<_>) = queues(&run).partition(is_slow);
    if !slow.is_empty() {
        // The others may hold what a slow one has just passed on, but nothing waits in them for long.
        for queue in others.iter().filter(|queue| !is_picked_after(scenario, lane(queue), &slow)) {
            run.has(&format!("{queue}.oldest=0~60"));
        }
    } else if !scenario.uses("dead_letter_strategy") {
        // An outbox, and a queue that dead-letters at least once, keep what has nowhere to go.
        others.iter().for_each(|queue| _ = run.has(&format!("{queue}.ready=0 {queue}.unacked=0")));
        if !scenario.uses("resend") {
            run.has("total.unfinished=0");
        }
    }
    slow.len()
}

fn lane(queue: &str) -> &str {
    queue.split('"').nth(1).unwrap()
}

fn tables<'a>(scenario: &'a Generated, section: &str) -> &'a toml::Table {
    scenario.settings[section].as_table().unwrap()
}

fn gain_in_last_minute(run: &Run, path: [&str; 3]) -> f64 {
    (60.0 * run.series.rate(&Path::new(&path)).last().unwrap()).round()
}

/// Whether a level was above 0 both before and after the last minute.
fn lasts(run: &Run, queue: &str, level: &str) -> bool {
    run.series.at(&Path::new(&["queue", lane(queue), level])).iter().rev().take(2).all(|&value| value > 0.0)
}

/// An outbox that resends faster than `queue_rate` piles up hours of copies. They must then move at that rate.
fn is_held_by_its_rate(scenario: &Generated, run: &Run, queue: &str) -> bool {
    let rate = scenario.settings["broker"].get("queue_rate").and_then(toml::Value::as_integer);
    let resends = tables(scenario, "producer").values().any(|producer| producer.get("resend").is_some());
    let Some(least) = rate.filter(|_| resends).map(|rate| 60.0 * rate as f64 - 1.0) else { return false };
    let gain = |name| gain_in_last_minute(run, ["queue", lane(queue), name]);
    if lasts(run, queue, "incoming") {
        let refused =
            tables(scenario, "producer").keys().map(|name| gain_in_last_minute(run, ["producer", name, "refused"]));
        let taken = gain("entered") + refused.sum::<f64>();
        assert!(taken >= least, "{queue} took {taken} publishes in a minute\n{}", run.source);
        return true;
    }
    // Dead letters are not paced on their way in, so they pile up in the queue itself.
    lasts(run, queue, "ready") && gain("delivered") >= least
}

/// A batch that its prefetch cannot fill spends its whole wait on a few messages. It must then start after each wait.
fn is_held_by_a_batch(scenario: &Generated, run: &Run, queue: &str) -> bool {
    let last_minute = run.series.start_of(run.series.times.len() - 1);
    let starved_waits = tables(scenario, "consumer").iter().filter_map(|(name, consumer)| {
        let (batch, prefetch) = (consumer.get("batch")?, consumer["prefetch"].as_integer()?);
        let is_served =
            run.events(&format!("deliver {name}")).any(|event| event.queue == lane(queue) && event.t > last_minute);
        (is_served && (1..batch["size"].as_integer()?).contains(&prefetch)).then_some(seconds(batch.get("wait")?))
    });
    let Some(wait) = starved_waits.reduce(f64::max).filter(|_| lasts(run, queue, "depth")) else { return false };
    // On average, the round trip, the batch's overhead and the store add less than 0.15 s to each wait.
    let delivered = gain_in_last_minute(run, ["queue", lane(queue), "delivered"]);
    assert!(delivered >= (60.0 / (wait + 0.15)).floor(), "{queue} delivered {delivered} in a minute\n{}", run.source);
    true
}

/// Whether its single active consumer may be one that takes from a slow queue first, and so never gets to it.
fn is_picked_after(scenario: &Generated, name: &str, slow: &[String]) -> bool {
    let prefers_a_slow_queue = |consumer: &toml::Value| {
        consumer.get("pick").and_then(toml::Value::as_str) == Some("in-order")
            && consumer["from"][1].as_str() == Some(name)
            && slow.iter().any(|queue| consumer["from"][0].as_str() == Some(lane(queue)))
    };
    scenario.get("queue", name, "single_active_consumer").is_some()
        && tables(scenario, "consumer").values().any(prefers_a_slow_queue)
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
    // KEDA does not see retry topics, so a group that it has scaled to zero leaves what waits in them.
    let mut stranded = 0.0;
    for (name, consumer) in scenario.settings["consumer"].as_table().unwrap() {
        run.has(&format!("consumer.{name}.lag=0"));
        if consumer.get("autoscale").is_some() && run.results.value(&format!("consumer.{name}.instances")) == 0.0 {
            let is_own = |queue: &String| {
                queue.ends_with(&format!("-{name}\""))
                    || ["t0", "t1"].iter().any(|topic| *queue == format!("queue.\"{topic}\""))
            };
            let own = queues(&run).filter(is_own);
            stranded += own.map(|queue| sum(&run, &queue, "ready")).sum::<f64>();
        } else {
            run.has(&format!("consumer.{name}.retrying=0"));
        }
    }
    assert!(run.results.value("total.unfinished") <= stranded, "more than {stranded} are unfinished\n{}", run.source);
    queues(&run).for_each(|queue| _ = run.has(&format!("{queue}.unacked=0")));
    if sum(&run, "total", "lost parked unfinished") == 0.0 {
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
    if !sum("original", "succeeded").is_nan() {
        run.has(&format!("total.created={}", sum("original", "succeeded parked lost unfinished")));
    }
    check_shares(run, &["total"], "message_time");
    run.has(&format!("total.attempts={}", run.events("start").count()));
    run.has(&format!("total.delivered={}", run.events("deliver").count()));
    for path in run.results.0.keys().filter(|path| path.0[0] == "consumer" && path.0[2] == "attempts") {
        let (name, consumer) = (&path.0[1], format!("consumer.{}", path.0[1]));
        let successes = run.events(&format!("succeed {name}")).count();
        assert_eq!(sum(&consumer, "succeeded duplicates"), successes as f64, "{}", run.source);
        let is_overworked = sum(&consumer, "utilization") > 1.0 + 1e-9;
        assert!(!is_overworked, "{consumer} is more than fully occupied\n{}", run.source);
        check_shares(run, &["consumer", name], "thread_time");
    }
    for queue in queues(run) {
        let ways_out = "acked dead.rejected dead.expired dead.maxlen dead.delivery_limit removed ready unacked";
        run.has(&format!("{queue}.entered={}", sum(&queue, ways_out)));
    }
}

/// The `time` shares of an owner add up to 1, in the results and in each row of the series that has any time.
fn check_shares(run: &Run, owner: &[&str], total: &str) {
    let prefix = Path::new(owner).child("time");
    let paths = Vec::from_iter(run.results.0.keys().filter(|path| path.0.starts_with(&prefix.0)));
    let check = |seconds: f64, shares: Vec<f64>| {
        let adds_up = (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6 && shares.iter().all(|&share| share >= 0.0);
        assert!(adds_up || seconds < 1e-3, "{prefix} has the shares {shares:?}\n{}", run.source);
    };
    let total = Path::new(owner).child(total);
    check(run.results.0[&total].value, paths.iter().map(|&path| run.results.0[path].value).collect());
    let columns = Vec::from_iter(paths.iter().map(|path| run.series.at(path)));
    let totals = run.series.at(&total);
    for row in 0..totals.len() {
        let before = row.checked_sub(1).map_or(0.0, |before| totals[before]);
        check(totals[row] - before, columns.iter().map(|column| column[row]).collect());
    }
}

/// A message is only lost in a way that the scenario allows for.
fn check_causes(scenario: &Generated, run: &Run) {
    for (cause, keys) in [
        ("restart", "restart fail_node"),
        ("purged", "purge"),
        ("queue_expired", "expires"),
        ("auto_ack", "auto_ack"),
        ("swallowed", "on_failure='ack' on_poison='ack' dedup"),
        ("rejected", "on_failure='reject' on_poison='reject' retry.via='dead-letter'"),
        ("unexplained", "nothing"),
        // A branch that went out on a closed channel is lost, unless the same consumer does the work again.
        ("unconfirmed", "fail_node to=["),
    ] {
        if !keys.split(' ').any(|key| scenario.uses(key)) {
            run.has(&format!("total.lost_by.{cause}=0"));
        }
    }
}

fn check_causes_on_logs(scenario: &Generated, run: &Run) {
    let uses = |keys: &str| keys.split(' ').any(|key| scenario.uses(key));
    let is_kafka = uses("kind='kafka'");
    let skips_new_partitions = uses("set.topic.t0.partitions") && uses("offset_reset='latest'");
    let allowed = [
        // With its default limits, Kafka's producer keeps its records for longer than any restart here.
        ("restart", uses("restart fail_node") && (!is_kafka || uses("delivery_timeout max_block acks"))),
        ("purged", uses("purge")),
        ("retention", uses("retention set.topic.t0.retention")),
        ("swallowed", uses("on_failure='ack' on_poison='ack'")),
        ("rejected", is_kafka && uses("on_failure='reject' on_poison='reject'")),
        // A rewind to a time that the group has not reached moves it forward.
        ("skipped", uses("commit='before' rewind.to='8s'") || skips_new_partitions),
    ];
    let explained = allowed.iter().filter(|cause| cause.1).map(|cause| sum(run, "total.lost_by", cause.0));
    let by_dedup = if uses("on_failure='ack' on_poison='ack'") { 0 } else { swallowed_by_dedup(scenario, run) };
    run.has(&format!("total.lost={}", explained.sum::<f64>() + by_dedup as f64));
}

/// Counts the messages that passed a stage with `dedup`, got no further than the next topic, and were then swallowed
/// because that stage took their return for a duplicate.
fn swallowed_by_dedup(scenario: &Generated, run: &Run) -> usize {
    let is_stage = |name: &str| ["dedup", "to"].iter().all(|key| scenario.get("consumer", name, key).is_some());
    let swallowed = run.events("lost").filter(|lost| lost.reason == "swallowed");
    let explained = swallowed.filter(|lost| {
        let mut history = run.trace.iter().filter(|event| event.message == lost.message && event.t <= lost.t);
        let Some(passed) = history.find(|event| event.event == "succeed" && is_stage(&event.consumer)) else {
            return false;
        };
        let is_dropped = |event: &Event| matches!(&*event.event, "dead" | "remove") && event.queue.starts_with("t1");
        history.clone().any(is_dropped)
            && history.any(|event| event.event == "deliver" && event.consumer == passed.consumer)
    });
    explained.count()
}

/// Few random scenarios lose a message in this way, so this makes sure that the outcome is checked.
#[test]
fn dedup_swallows_a_rewound_message_that_a_later_stage_lost() {
    let text = "duration='1m'\nbroker={kind='kafka'}\ntopic.t0.partitions=1\ntopic.t1.partitions=1
        producer.p={to='t0', count=3, start='5s'}
        consumer.c0={from='t0', to='t1', dedup.window='1h'}
        consumer.c1={from='t1', failure='100%', on_failure='reject'}
        event.e={at='20s', rewind={consumer='c0', to=0}}";
    let run = run_file(text, "base", "");
    run.has("total.lost=3 total.lost_by.swallowed=3");
    assert_eq!(swallowed_by_dedup(&Generated { settings: text.parse().unwrap(), text: text.into() }, &run), 3);
}
