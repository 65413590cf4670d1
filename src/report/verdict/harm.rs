//! The worst that befell a variant's messages, and whether one variant clearly did better than another.

use crate::base::units::{Unit, rough_share};
use crate::report::text::counted;
use crate::report::totals::{overall, unfinished_share};
use crate::results::Outcome;

/// With one run, a latency must be this many times as long to count as worse. With several, the intervals must also be apart.
const CLEAR_IN_ONE_RUN: f64 = 2.0;
const CLEAR_IN_SEVERAL: f64 = 1.1;
/// Repeated work counts from this share of the messages on, and weighs this much beside a loss.
const REPEATS: (f64, f64) = (0.01, 0.1);

pub struct Harm {
    /// As in "12% of the messages are lost".
    pub clause: String,
    /// Roughly, the share of the messages.
    pub weight: f64,
    /// The running total that shows it, below `total`.
    pub result: &'static str,
}

impl Harm {
    pub fn of(variant: &Outcome) -> Option<Self> {
        let results = &variant.measured.results;
        let (messages, created) = (results.value("total.messages"), results.value("total.created"));
        let share = |fate: &str| {
            (results.value(&format!("total.{fate}")) / messages)
                .max(results.value(&format!("original.{fate}")) / created)
        };
        let of_messages = |share: f64, fate: &str| match share < 0.001 {
            true => format!(
                "{} {} {fate}",
                counted(share * messages, "message"),
                if share * messages < 1.5 { "is" } else { "are" }
            ),
            false => format!("{} of the messages are {fate}", rough_share(share)),
        };
        // It is right to park poison.
        let parked = if results.value("total.healthy.parked") == 0.0 { 0.0 } else { share("parked") };
        let (lost, unfinished) = (share("lost"), unfinished_share(results).unwrap_or(0.0));
        let (gave_up, stale) = (results.sum_over("producer", "gave_up"), results.sum_over("consumer", "stale_keys"));
        let gave_up = gave_up / (gave_up + results.sum_over("producer", "answered"));
        let repeats =
            Some(results.value("total.duplicates") / messages).filter(|share| *share >= REPEATS.0).unwrap_or(0.0);
        let unanswered = results.sum_over("consumer", "unanswered") / messages;
        let harms = [
            (lost, "lost", of_messages(lost, "lost")),
            (parked, "parked", of_messages(parked, "dead-lettered")),
            (unanswered, "unfinished", of_messages(unanswered, "never answered")),
            (unfinished, "unfinished", of_messages(unfinished, "still unfinished at the end")),
            (gave_up, "unfinished", format!("callers give up on {} of their calls", Unit::Share.show(gave_up))),
            (
                stale / messages,
                "stale_keys",
                format!(
                    "{} {} with an outdated value",
                    counted(stale, "key"),
                    if stale < 1.5 { "ends" } else { "end" }
                ),
            ),
            (
                repeats * REPEATS.1,
                "duplicates",
                format!("finished work is repeated {}", counted(repeats * messages, "time")),
            ),
        ];
        let worst = harms.into_iter().filter(|harm| harm.0 > 0.0).min_by(|a, b| b.0.total_cmp(&a.0));
        worst.map(|(weight, result, clause)| Self { clause, weight, result })
    }
}

/// Harm comes before latency, because a variant that drops its messages is always fast.
pub fn is_clearly_better(one: &Outcome, other: &Outcome) -> bool {
    let [own, others] = [one, other].map(|variant| Harm::of(variant).map_or(0.0, |harm| harm.weight));
    let p99 = |variant: &Outcome| {
        let path = overall(variant, "latency.p99");
        (variant.measured.results.at(&path), variant.measured.intervals.get(&path).copied())
    };
    let is_faster = match (p99(one), p99(other)) {
        ((own, Some((_, high))), (others, Some((low, _)))) => high < low && CLEAR_IN_SEVERAL * own < others,
        ((own, _), (others, _)) => CLEAR_IN_ONE_RUN * own < others,
    };
    match (one.passed(), other.passed()) {
        (true, false) => own <= others,
        (false, true) => false,
        _ => 2.0 * own < others || own <= others && is_faster,
    }
}
