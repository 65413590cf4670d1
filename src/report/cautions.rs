//! What a reader must know before trusting the verdict.

use super::text::{clip, counted, listed};
use crate::base::path::Path;
use crate::base::statistics::Moments;
use crate::base::time::{NEVER, seconds};
use crate::results::{Inquiry, Outcome, Study};

/// Runs are too short if the p99 of all their messages is this multiple of the mean of their own p99s.
const TAIL_MISSED: f64 = 1.1;
/// A queue at load r takes about 4 / (1 - r)^2 messages to forget that it started empty. A run needs this many times
/// 1 / (1 - r)^2.
const MESSAGES_TO_SETTLE: f64 = 100.0;
/// A message spends at least this multiple of an attempt in a system in which waiting matters.
const WAITING_MATTERS: f64 = 1.5;

pub fn cautions(study: &Study) -> Vec<String> {
    [interrupted(study), too_short(study)].into_iter().flatten().collect()
}

fn interrupted(study: &Study) -> Option<String> {
    let Inquiry::Sweep(sweep) = &study.inquiry else { return None };
    let missing = counted(sweep.unfinished as f64, "point");
    (sweep.unfinished > 0).then(|| format!("The sweep was interrupted, so it lacks {missing}."))
}

/// A plan makes its own longer runs, and a fit follows its recording.
fn too_short(study: &Study) -> Option<String> {
    const NAMED: usize = 3;
    let short = Vec::from_iter(study.variants.iter().filter(|variant| is_too_short(variant)));
    let owners = match &study.inquiry {
        Inquiry::Plan(_) | Inquiry::Fit(_) => return None,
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
