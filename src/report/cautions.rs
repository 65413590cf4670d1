//! What a reader must know before trusting the verdict.

use super::text::{clip, counted, listed};
use crate::base::path::Path;
use crate::base::statistics::Moments;
use crate::base::time::{NEVER, seconds};
use crate::base::units::Unit;
use crate::results::{Inquiry, Outcome, Study};

/// Runs are too short if the p99 of all their messages is this multiple of the mean of their own p99s.
const TAIL_MISSED: f64 = 1.1;
/// A queue at load r takes about 4 / (1 - r)^2 messages to forget that it started empty. A run needs this many times
/// 1 / (1 - r)^2.
const MESSAGES_TO_SETTLE: f64 = 100.0;
/// A message spends at least this multiple of an attempt in a system in which waiting matters.
const WAITING_MATTERS: f64 = 1.5;

/// The seconds that a real node added to the model's latency when nearly idle, and the further ones at full load.
const MEDIAN_ADDED: (f64, f64) = (0.001, 0.02);
const TAIL_ADDED: (f64, f64) = (0.005, 0.3);
const CALIBRATE: &str =
    "Measure your broker, for example with `live --calibrate`, and state its `rtt` and `node_rate`.";

pub fn cautions(study: &Study) -> Vec<String> {
    let on_data = indexmap::IndexSet::<_>::from_iter(study.variants.iter().flat_map(on_data));
    let on_the_run = [
        interrupted(study),
        too_short(study),
        unmodelled_service(study),
        broker_load(study).or_else(|| broker_latency(study)),
    ];
    on_the_run.into_iter().flatten().chain(on_data.into_iter().map(|note| clip(note, 400))).collect()
}

/// How its data files were read.
pub fn on_data(variant: &Outcome) -> impl Iterator<Item = &String> {
    variant.scenario.notes.iter().chain(variant.overlays.iter().flat_map(|overlay| &overlay.notes))
}

fn unmodelled_service(study: &Study) -> Option<String> {
    let is_simulated = !matches!(&study.inquiry, Inquiry::Live(live) if live.agreements.is_empty());
    let mut consumers = study.variants.iter().flat_map(|variant| &variant.scenario.consumers);
    let blank = consumers.find(|it| {
        is_simulated && it.external.is_some() && it.processing.mean_seconds() == 0.0 && it.calls.is_empty()
    })?;
    Some(format!(
        "`{}` has no `processing`, so in the simulation it takes no time. `live --max` writes a model of it to `fitted.toml`.",
        clip(&blank.name, 40)
    ))
}

fn interrupted(study: &Study) -> Option<String> {
    let Inquiry::Sweep(sweep) = &study.inquiry else { return None };
    let missing = counted(sweep.unfinished as f64, "point");
    (sweep.unfinished > 0).then(|| format!("The sweep was interrupted, so it lacks {missing}."))
}

/// The share of a small real node that a variant's mean load takes, if the scenario says nothing of the broker's cost.
fn unstated_load(study: &Study, variant: &Outcome) -> Option<f64> {
    let (scenario, results) = (&variant.scenario, &variant.measured.results);
    let is_stated =
        scenario.broker.node_capacity.is_some() && !scenario.defaults.iter().any(|it| it.0.last() == "node_rate");
    let entered = scenario.queues.iter().map(|queue| results.at(&Path::new(&["queue", &queue.name, "entered"])));
    let load = || scenario.node_load(&Vec::from_iter(entered.map(|entered| entered / seconds(scenario.duration))));
    (!is_stated && !matches!(study.inquiry, Inquiry::Live(_))).then(load)
}

fn broker_load(study: &Study) -> Option<String> {
    let load = study.variants.iter().filter_map(|variant| unstated_load(study, variant)).fold(0.0, f64::max);
    (load > 1.05).then(|| {
        format!(
            "This load is {} times what a small real node passes, and the run gave the node no limit. {CALIBRATE}",
            Unit::Factor.show(load)
        )
    })
}

/// Names a latency that is met by less than a real broker may add to it.
fn broker_latency(study: &Study) -> Option<String> {
    let (condition, room) = study.variants.iter().find_map(|variant| {
        let broker = &variant.scenario.broker;
        let load = unstated_load(study, variant).filter(|_| broker.rtt > 0 && !broker.rtt_varies())?.min(1.0);
        let bounds = variant
            .checks
            .iter()
            .filter(|it| it.passed && it.allowed.0 <= 0.0 && it.path.0.contains(&"latency".into()));
        bounds.map(|check| (check, check.allowed.1 - check.actual.value)).find(|(check, room)| {
            let (idle, full) = if matches!(check.path.last(), "mean" | "p50") { MEDIAN_ADDED } else { TAIL_ADDED };
            *room < idle + full * load * load
        })
    })?;
    let (condition, room) = (clip(&condition.condition, 60), Unit::Seconds.show(room));
    Some(format!(
        "The verdict turns on the broker's own latency: `{condition}` is met by only {room}, and a real broker can add \
         more than that. {CALIBRATE}"
    ))
}

/// A plan makes its own longer runs, and a fit follows its recording.
fn too_short(study: &Study) -> Option<String> {
    const NAMED: usize = 3;
    let short = Vec::from_iter(study.variants.iter().filter(|variant| is_too_short(variant)));
    let owners = match &study.inquiry {
        Inquiry::Plan(_) | Inquiry::Fleet(_) | Inquiry::Fit(_) => return None,
        _ if short.len() == study.variants.len() => String::new(),
        Inquiry::Sweep(_) => format!(" at {}", counted(short.len() as f64, "point")),
        _ if short.len() > NAMED => format!(" in {}", counted(short.len() as f64, "variant")),
        _ => format!(" in {}", listed(&Vec::from_iter(short.iter().map(|variant| clip(&variant.name, 40))))),
    };
    (!short.is_empty()).then(|| {
        format!(
            "The run is too short for its load{owners}. Queues start empty, so latency is likely worse in the long \
             run. Try ten times the `duration`."
        )
    })
}

/// Whether a steady load that the system can take has had too little time to build up its usual queue.
pub fn is_too_short(outcome: &Outcome) -> bool {
    let (scenario, results) = (&outcome.scenario, &outcome.measured.results);
    let is_random_and_endless = scenario.producers.iter().any(|producer| {
        let is_endless = producer.stop == NEVER && producer.count == crate::scenario::UNLIMITED;
        is_endless && producer.poisson && producer.trace.is_none()
    });
    if !is_random_and_endless || !scenario.events.is_empty() || results.value("finding.growing-backlog") >= 0.5 {
        return false;
    }
    let p99 = Path::new(&["total", "latency", "p99"]);
    let misses_the_tail = results.at(&p99) > TAIL_MISSED * Moments::from_iter(outcome.each_run(&p99)).mean();
    misses_the_tail
        || scenario.consumers.iter().any(|consumer| {
            let figure = |name| results.at(&Path::new(&["consumer", &consumer.name]).join(name));
            let (load, attempts) = (figure("utilization"), figure("attempts"));
            let busy = load * figure("instances") * consumer.threads as f64 * seconds(scenario.duration);
            load >= 0.8
                && attempts * (1.0 - load) * (1.0 - load) < MESSAGES_TO_SETTLE
                && figure("latency.mean") > WAITING_MATTERS * busy / attempts
                && results.value("total.lost") + results.value("total.parked") == 0.0
        })
}
