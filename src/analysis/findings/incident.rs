//! One cause at one place, with its dates and the waiting that it caused.

use super::run::{Rows, Run};
use crate::base::path::Path;
use crate::base::stamp::StartTime;
use crate::brokers::Cause;

/// The other times of an incident are told from this share of its harm.
const NOTABLE_AGAIN: f64 = 0.05;

#[derive(Clone, Debug)]
pub struct Incident {
    pub cause: Cause,
    pub subject: Path,
    /// Where its remedies apply. A service's incident has one of its callers.
    pub consumer: Option<usize>,
    pub queue: Option<usize>,
    pub service: Option<usize>,
    /// In seconds.
    pub since: f64,
    pub until: f64,
    /// The other times at which it was seen, each with its harm.
    pub again: Vec<(f64, f64, f64)>,
    /// The waiting that it caused, in message-seconds.
    pub harm: f64,
    /// Whether that waiting is also a surge's, because this is the limit that the surge ran into.
    pub is_limit_of_a_surge: bool,
    /// The load, as a multiple of what was handled.
    pub shortfall: f64,
    /// A clause on what was measured. It has rates, shares and times, and leaves counts to `totals`.
    pub evidence: String,
    /// Results of the whole run that bear it out, each with the words that follow its value.
    pub totals: Vec<(Path, String)>,
}

/// What an incident is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Run,
    Producer(usize),
    Queue(usize),
    Consumer(usize),
    Service(usize),
}

impl Run<'_> {
    pub fn incident(&self, cause: Cause, about: Subject, rows: &Rows, evidence: String) -> Incident {
        let scenario = self.scenario;
        let attempts = |consumer: &usize| self.consumer(*consumer).gain("attempts", &self.all());
        let busiest = |consumers: Vec<usize>| consumers.into_iter().max_by(|a, b| attempts(a).total_cmp(&attempts(b)));
        let calls =
            |index: &usize, service| scenario.consumers[*index].calls.iter().any(|call| call.service == service);
        let consumer = match about {
            Subject::Consumer(consumer) => Some(consumer),
            Subject::Queue(queue) => busiest(scenario.consumers_of(queue).map(|(index, _)| index).collect())
                .or(scenario.queues[queue].waits_for)
                .or_else(|| busiest((0..scenario.consumers.len()).collect())),
            Subject::Service(service) => {
                busiest((0..scenario.consumers.len()).filter(|index| calls(index, service)).collect())
            }
            Subject::Run => busiest((0..scenario.consumers.len()).collect()),
            Subject::Producer(_) => None,
        };
        let entered = |queue: &&usize| self.queue(**queue).gain("entered", rows);
        let sources = consumer.into_iter().flat_map(|consumer| &scenario.consumers[consumer].from);
        let source = sources.max_by(|a, b| entered(a).total_cmp(&entered(b))).copied();
        let (subject, queue, service) = match about {
            Subject::Run => (Path::default(), source, None),
            Subject::Producer(index) => (Path::new(&["producer", &scenario.producers[index].name]), None, None),
            Subject::Queue(queue) if scenario.queues[queue].waits_for.is_some() => {
                (self.queue(queue).path, source, None)
            }
            Subject::Queue(queue) => (self.queue(queue).path, Some(queue), None),
            Subject::Consumer(index) => (self.consumer(index).path, source, None),
            Subject::Service(service) => (self.service(service).path, source, Some(service)),
        };
        Incident {
            cause,
            subject,
            consumer,
            queue,
            service: service.or_else(|| super::services::slowest_of(self, consumer?, rows)),
            since: self.series.start_of(rows.start),
            until: self.series.start_of(rows.end),
            again: Vec::new(),
            harm: 0.0,
            is_limit_of_a_surge: false,
            shortfall: f64::NAN,
            evidence,
            totals: Vec::new(),
        }
    }
}

impl Incident {
    pub fn with_harm(self, harm: f64) -> Self {
        Self { harm: harm.max(0.0), ..self }
    }

    /// A storm of retries that call no service overloads nothing but their own consumer.
    pub fn told_as(&self) -> Cause {
        if self.cause == Cause::RetryStorm && self.service.is_none() { Cause::Retries } else { self.cause }
    }

    pub fn first_seen(&self) -> f64 {
        self.again.iter().map(|time| time.0).fold(self.since, f64::min)
    }

    pub fn last_seen(&self) -> f64 {
        self.again.iter().map(|time| time.1).fold(self.until, f64::max)
    }

    /// Adds results below the subject, or below `total` if it has none.
    pub fn with_totals(self, totals: &[(&str, &'static str)]) -> Self {
        let owner = if self.subject.0.is_empty() { Path::new(&["total"]) } else { self.subject.clone() };
        Self { totals: totals.iter().map(|&(name, words)| (owner.join(name), words.into())).collect(), ..self }
    }

    /// A sentence on the other times that did a notable part of its harm. It starts with a full stop, or is empty.
    pub fn recurrence(&self, start: StartTime) -> String {
        let mut times = Vec::from_iter(self.again.iter().copied().filter(|it| it.1 < self.since || self.until < it.0));
        times.sort_by(|a, b| a.0.total_cmp(&b.0));
        times.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            if overlaps {
                *kept = (kept.0, kept.1.max(next.1), kept.2 + next.2);
            }
            overlaps
        });
        let is_notable = times.iter().map(|time| time.2).sum::<f64>() >= NOTABLE_AGAIN * self.harm;
        let Some(worst) = times.iter().max_by(|a, b| a.2.total_cmp(&b.2)).filter(|_| is_notable) else {
            return String::new();
        };
        let dates = format!("from {} to {}", start.show(worst.0), start.show(worst.1));
        match times.len() {
            1 => format!(". It also happened {dates}"),
            count => format!(". It happened {count} other times, the worst of them {dates}"),
        }
    }

    /// Takes in another sighting of the same cause at the same place. A much larger one gives the dates.
    pub fn absorb(&mut self, other: Self) {
        let (harm, shortfall) = (self.harm + other.harm, self.shortfall.max(other.shortfall));
        let is_limit_of_a_surge = self.is_limit_of_a_surge && other.is_limit_of_a_surge;
        if other.since <= self.until && self.since <= other.until {
            (self.since, self.until) = (self.since.min(other.since), self.until.max(other.until));
        } else {
            let mut again = std::mem::take(&mut self.again);
            let own_harm = self.harm - again.iter().map(|time| time.2).sum::<f64>();
            if other.harm > 4.0 * own_harm || other.since < self.since && 4.0 * other.harm >= own_harm {
                again.push((self.since, self.until, own_harm));
                *self = other;
            } else {
                again.push((other.since, other.until, other.harm));
            }
            self.again = again;
        }
        (self.harm, self.shortfall, self.is_limit_of_a_surge) = (harm, shortfall, is_limit_of_a_surge);
    }
}
