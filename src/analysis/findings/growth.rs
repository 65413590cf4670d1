//! Decides whether a backlog is still growing when the run ends.

use super::backlog::{Backlog, rises};
use super::incident::{Incident, Subject};
use super::run::*;
use super::{load, luck};
use crate::base::time::{NEVER, seconds};
use crate::brokers::Cause;

/// Growth counts from so many messages, and standard deviations of the arrivals.
const MESSAGES: f64 = 10.0;
const DEVIATIONS: f64 = 2.5;

/// `run` must have even steps.
pub fn all(run: &Run) -> Vec<Incident> {
    let scenario = run.scenario;
    let queues = (0..scenario.queues.len()).filter_map(|queue| of_queue(run, &Backlog::of(run, queue)?));
    let services = (0..scenario.services.len()).filter_map(|service| of_service(run, service));
    let producers = (0..scenario.producers.len()).filter_map(|producer| of_producer(run, producer));
    let found = Vec::from_iter(queues.chain(services).chain(producers));
    if found.is_empty() { Vec::from_iter(elsewhere(run)) } else { found }
}

fn of_queue(run: &Run, backlog: &Backlog) -> Option<Incident> {
    let consumers = run.scenario.consumers_of(backlog.queue);
    let spread = consumers.map(|(_, consumer)| luck::attempt_spread(run.scenario, consumer)).fold(0.0, f64::max);
    let dips = (1.0 + spread / backlog.burst).sqrt();
    let measured = climb_with_dips(run, &|rows| backlog.growth(rows), &|rows| backlog.noise(rows), dips);
    let measured = measured.filter(|rows| !load::is_chance(run, backlog, rows) && !is_capped(run, backlog));
    let rows =
        if backlog.delays { filling_loop(run, backlog) } else { measured.or_else(|| slight_overload(run, backlog)) }?;
    let evidence = format!(
        "At the end, the backlog of {} was growing by {}, with {} arriving",
        backlog.part.name(),
        rate(backlog.growth(&rows) / run.seconds(&rows)),
        rate(gain(&backlog.arrivals, &rows) / run.seconds(&rows)),
    );
    let why = match run.scenario.consumers_of(backlog.queue).next() {
        Some(_) => "",
        None if backlog.delays => ". The dead-letter loop has no way out",
        None => ". Nothing reads it",
    };
    let incident = run.incident(Cause::Growth, Subject::Queue(backlog.queue), &rows, evidence + why);
    // The way out of a loop is at the consumer that rejects into it.
    let links = crate::scenario::routing::dead_letter_links(run.scenario);
    let source = links.iter().find(|link| backlog.delays && link.1 == backlog.queue).map(|link| link.0);
    let consumer = source.and_then(|source| run.scenario.consumers_of(source).next()).map(|(index, _)| index);
    let incident = Incident { queue: source.or(incident.queue), consumer: consumer.or(incident.consumer), ..incident };
    // A finished record that was not committed can come back into a group's backlog.
    let words = if run.scenario.has_topics() {
        "records left at the end, repeats included"
    } else {
        "messages in it at the end"
    };
    Some(incident.with_totals(&[("depth", words), ("incoming", "more held in connections")]))
}

/// With threads to spare or calls that time out, the backlog forms at the service and the queue looks fine.
fn of_service(run: &Run, index: usize) -> Option<Incident> {
    let service = run.service(index);
    let rows = climb(run, &|rows| service.gain("waiting", rows), &|rows| service.gain("calls", rows).sqrt())?;
    (load::is_overrun(run, index, &rows) || load::is_overrun(run, index, &tail(&rows, 4))).then(|| {
        let evidence = format!(
            "At the end, the line of calls to {} was growing by {}",
            service.name(),
            rate(service.gain("waiting", &rows) / run.seconds(&rows)),
        );
        run.incident(Cause::Growth, Subject::Service(index), &rows, evidence)
            .with_totals(&[("waiting", "calls waiting at the end")])
    })
}

/// A producer that makes more than its `rate_limit` lets it send.
fn of_producer(run: &Run, index: usize) -> Option<Incident> {
    let settings = &run.scenario.producers[index];
    let (producer, burst) = (run.part(&["producer", &settings.name]), settings.burst as f64);
    let noise = |rows: &Rows| (producer.gain("created", rows) * burst).sqrt();
    let rows = climb(run, &|rows| producer.gain("waiting", rows), &noise)?;
    let then = &run.settings_in(&tail(&rows, 4)).producers[index];
    let is_chance = producer.gain("waiting", &rows) <= luck::in_any_line(producer.gain("created", &run.all()), burst);
    (then.rate >= then.rate_limit || !is_chance).then(|| {
        let evidence = format!(
            "At the end, the messages behind the `rate_limit` of {} were growing by {}",
            producer.name(),
            rate(producer.gain("waiting", &rows) / run.seconds(&rows)),
        );
        run.incident(Cause::Growth, Subject::Producer(index), &rows, evidence)
            .with_totals(&[("waiting", "messages waiting at the end")])
    })
}

/// Unfinished messages that no line holds: in an outbox, in a handler that never returns, or never settled.
fn elsewhere(run: &Run) -> Option<Incident> {
    let (scenario, total, tenth) = (run.scenario, run.part(&["total"]), run.seconds(&run.last(10)));
    // A wait that outlasts much of the run fills up for most of it, and then stops.
    let is_filling = scenario.producers.iter().any(|producer| seconds(producer.delay) > tenth)
        || scenario.consumers.iter().any(|consumer| scenario.attempt_seconds(consumer) * consumer.full_batch() > tenth);
    if is_filling || total.gain("unfinished", &run.all()) < MESSAGES {
        return None;
    }
    let queues = (0..scenario.queues.len()).filter(|&queue| !scenario.queues[queue].parks);
    let queues = queues.flat_map(|queue| ["ready", "prefetched", "incoming"].map(|name| run.queue(queue).column(name)));
    let retries = (0..scenario.consumers.len()).map(|consumer| run.consumer(consumer).column("retrying"));
    let calls = (0..scenario.services.len()).map(|service| run.service(service).column("waiting"));
    let limited = scenario.producers.iter().map(|producer| run.part(&["producer", &producer.name]).column("waiting"));
    let in_lines = sum(run.all(), queues.chain(retries).chain(calls).chain(limited));
    let outside =
        Vec::from_iter(total.column("unfinished").iter().zip(in_lines).map(|(all, own)| (all - own).max(0.0)));
    let burst = scenario.producers.iter().map(|producer| producer.burst).max().unwrap_or(1) as f64;
    let noise = |rows: &Rows| (total.gain("created", rows) * burst).sqrt();
    // The handlers fill up at the start of every run, so only the second half shows a trend.
    let is_lasting = gain(&outside, &run.last(2)) >= luck::in_any_line(total.gain("created", &run.last(2)), burst);
    let rows = climb(run, &|rows| gain(&outside, rows), &noise).filter(|_| is_lasting)?;
    let evidence = format!(
        "At the end, the unfinished messages in outboxes or in consumers' hands were growing by {}",
        rate(gain(&outside, &rows) / run.seconds(&rows)),
    );
    Some(
        run.incident(Cause::Growth, Subject::Run, &rows, evidence)
            .with_totals(&[("unfinished", "unfinished messages")]),
    )
}

/// The stretch up to the end over which a level has clearly grown, unless it has since flattened or turned.
fn climb(run: &Run, growth: &dyn Fn(&Rows) -> f64, noise: &dyn Fn(&Rows) -> f64) -> Option<Rows> {
    climb_with_dips(run, growth, noise, 1.0)
}

/// A stretch of quick attempts also makes a level dip. `dips` is how many times `noise` that chance amounts to.
fn climb_with_dips(run: &Run, growth: &dyn Fn(&Rows) -> f64, noise: &dyn Fn(&Rows) -> f64, dips: f64) -> Option<Rows> {
    let end = run.all().end;
    let is_clear = |rows: &Rows| growth(rows) >= MESSAGES.max(DEVIATIONS * noise(rows));
    if let Some(period) = period(run) {
        // The run may end anywhere in a cycle, so only like moments of the cycles compare.
        let cycles = (end / 2 / period).max(1);
        return Some(end - cycles * period..end).filter(|rows| is_clear(rows) && growth(&(end - period..end)) > 0.0);
    }
    let steps: Vec<f64> = run.all().map(|row| growth(&(row..row + 1))).collect();
    let latest = rises(run, &steps).last()?.0.start..end;
    let keeps_up = |rows: &Rows, last: Rows| {
        growth(&last) + DEVIATIONS * dips * noise(&last) >= growth(rows) * last.len() as f64 / rows.len() as f64 / 2.0
    };
    [latest, run.last(4), run.last(10)].into_iter().find(|rows| {
        is_clear(rows)
            && growth(&tail(rows, 2)) > 0.0
            && [4, 20].into_iter().all(|part| keeps_up(rows, tail(rows, part)))
    })
}

/// In rows, the step of the slowest event that repeats up to the end of the run.
fn period(run: &Run) -> Option<usize> {
    let duration = run.scenario.duration;
    let repeating = run
        .scenario
        .events
        .iter()
        .filter(|event| event.every != NEVER && event.until >= duration && event.starts(duration).nth(1).is_some());
    let every = repeating.map(|event| event.every).max()?;
    Some(every.div_ceil(run.start_of(1)) as usize).filter(|rows| (2..=run.all().end / 2).contains(rows))
}

/// The same messages enter a loop's delay queue again and again, so its noise follows its depth and not its arrivals.
fn filling_loop(run: &Run, backlog: &Backlog) -> Option<Rows> {
    let least = MESSAGES.max(2.0 * DEVIATIONS * backlog.waiting.last()?.sqrt());
    Some(run.last(2)).filter(|rows| backlog.growth(rows) >= least && backlog.growth(&run.last(8)) >= least / 8.0)
}

/// A queue that sheds its excess has stopped growing, however it got there.
fn is_capped(run: &Run, backlog: &Backlog) -> bool {
    let end = run.last(50);
    run.scenario.consumers_of(backlog.queue).next().is_some() && backlog.shed(run, &end) > backlog.growth(&end).max(0.0)
}

/// Growth that chance could hide, in a queue that gets more than it can handle.
fn slight_overload(run: &Run, backlog: &Backlog) -> Option<Rows> {
    let rows = [run.all(), run.last(2), run.last(4)].into_iter().find(|rows| backlog.growth(rows) > 0.0)?;
    // A stage that keeps up with what reaches it has no backlog, whatever the formula says.
    backlog.waiting.iter().rev().take(run.last(4).len()).find(|&&waiting| waiting >= 2.0 * MESSAGES)?;
    let end = run.last(4);
    let still_sending = gain(&backlog.arrivals, &run.last(20)) > 0.0;
    // An attempt that fails may skip its calls, and so take less than the settings say.
    let skips_calls = run
        .scenario
        .consumers_of(backlog.queue)
        .any(|(index, consumer)| !consumer.calls.is_empty() && run.consumer(index).gain("failed", &end) > 0.0);
    let applies = still_sending && !skips_calls && backlog.shed(run, &end) == 0.0;
    (applies && load::is_overload(run, backlog, &end)).then_some(rows)
}
