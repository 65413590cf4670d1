//! What happened to one variant's messages, in a few sentences.

use super::text::{counted, listed};
use crate::base::units::{Unit, whole};
use crate::results::{Outcome, Results};

/// The worst stretch is named if its p99 is this multiple of the whole run's.
const WORTH_TELLING: f64 = 1.2;

/// A few sentences on one variant.
pub fn story(outcome: &Outcome) -> String {
    let results = &outcome.measured.results;
    let is_seen_from_outside = results.value("total.lost").is_nan();
    let mut sentences = vec![if is_seen_from_outside {
        super::live::story(results)
    } else {
        fates(results, outcome.scenario.has_topics())
    }];
    let harmed = results.value("original.lost") + results.value("original.parked");
    if harmed > 0.0 {
        let share = Unit::Share.show(harmed / results.value("total.created"));
        sentences.push(format!("{share} of the original messages had a branch that was lost or parked."));
    }
    let (answered, gave_up) = (results.sum_over("producer", "answered"), results.sum_over("producer", "gave_up"));
    if gave_up > 0.0 {
        sentences
            .push(format!("Callers gave up on {} of their calls.", Unit::Share.show(gave_up / (answered + gave_up))));
    }
    let amplification = results.value("total.amplification");
    if amplification >= 1.01 {
        sentences.push(format!("A message took {} attempts on average.", Unit::Factor.show(amplification)));
    }
    let duplicates = results.value("total.duplicates");
    if duplicates > 0.0 {
        sentences.push(format!("Work that had succeeded was repeated {}.", counted(duplicates, "time")));
    }
    let rebalances = results.sum_over("consumer", "rebalances");
    if rebalances > 0.0 {
        sentences.push(format!("Consumers rebalanced {}.", counted(rebalances, "time")));
    }
    let timeouts = results.sum_over("service", "timeouts");
    if timeouts > 0.0 {
        let share = Unit::Share.show(timeouts / results.sum_over("service", "calls"));
        sentences.push(format!("{share} of calls timed out."));
    }
    let (late, stale) = (results.sum_over("consumer", "out_of_order"), results.sum_over("consumer", "stale_keys"));
    if late > 0.0 || stale > 0.0 {
        let stale = if stale > 0.0 { counted(stale, "key") } else { "no key".into() };
        sentences.push(format!("{} ran out of order, leaving {stale} stale.", whole(late)));
    }
    let p99 = results.value("total.latency.p99");
    if p99.is_finite() && results.value("total.succeeded") > 0.0 {
        let backlog = whole(results.value("total.backlog_max"));
        sentences
            .push(format!("The backlog peaked at {backlog}, and the p99 latency was {}.", Unit::Seconds.show(p99)));
        if let Some(worst) = outcome.measured.worst_stretch.filter(|worst| worst.p99 >= WORTH_TELLING * p99) {
            let (from, to) = (outcome.scenario.start_time.show(worst.from), outcome.scenario.start_time.show(worst.to));
            sentences.push(format!(
                "In the worst stretch, from {from} to {to}, the p99 was {}.",
                Unit::Seconds.show(worst.p99)
            ));
        }
    }
    sentences.join(" ")
}

fn fates(results: &Results, is_log: bool) -> String {
    let (messages, succeeded) = (results.value("total.messages"), results.value("total.succeeded"));
    if messages == 0.0 {
        return "No message was sent.".into();
    }
    if succeeded == messages {
        return if messages == 1.0 {
            "The one message succeeded.".into()
        } else {
            format!("All {} succeeded.", counted(messages, "message"))
        };
    }
    let succeeded = if succeeded == 0.0 { "None".into() } else { whole(succeeded) };
    let parked = if is_log { "parked in a dead-letter topic" } else { "parked in a dead-letter queue" };
    let others: Vec<String> = [("total.lost", "lost"), ("total.parked", parked), ("total.unfinished", "unfinished")]
        .iter()
        .filter(|(path, _)| results.value(path) > 0.0)
        .map(|(path, fate)| format!("{} {fate}", whole(results.value(path))))
        .collect();
    format!("{succeeded} of {} succeeded, with {}.", counted(messages, "message"), listed(&others))
}
