//! Says why a backlog rose: more came in, or something held back what goes out.

use super::backlog::Backlog;
use super::run::*;
use super::{downstream, groups, load, prefetch, repeats};
use crate::brokers::rocketmq::settings::RocketMqGroup;
use crate::results::Finding;
use crate::scenario::Kind;

/// Arrivals have surged at this multiple of their usual rate.
const SURGE: f64 = 1.1;
/// Consumers have slowed when an attempt takes this multiple of its earlier time.
const SLOWED: f64 = 1.3;

pub fn explain(run: &Run, backlog: &Backlog, rows: &Rows) -> Vec<Finding> {
    let consumers = || run.scenario.consumers_of(backlog.queue);
    let busiest = |a: &usize, b: &usize| {
        run.consumer(*a).gain("attempts", rows).total_cmp(&run.consumer(*b).gain("attempts", rows))
    };
    let Some(consumer) = consumers().map(|(index, _)| index).max_by(busiest) else { return Vec::new() };
    let mut found = Vec::from_iter(broker_bound(run, backlog, rows));
    found.extend(consumers().flat_map(|(index, _)| downstream::holding_back(run, index, rows)));
    // The alarm follows from a backlog, so it explains only one whose consumers it leaves idle.
    let alarm = memory_alarm(run, backlog, rows);
    let is_starved = alarm.is_some()
        && run.consumer(consumer).mean("utilization", rows) < 0.5
        && backlog.part.mean("ready", rows) < 1.0;
    let explained = !found.is_empty()
        || is_starved
        || repeats::spins_in(run, backlog.queue, rows)
        || groups::loops_in(run, consumer, rows)
        || prefetch::hoards_in(run, consumer, rows)
        || consumers().any(|(index, _)| repeats::storms_in(run, index, rows) || prefetch::has_leaked(run, index, rows));
    if !explained {
        found.extend(groups::hot_partition(run, consumer, rows));
        found.extend(prefetch::too_low(run, backlog, consumer, rows, prefetch::IDLE_IN_A_RISE));
    }
    let explained = explained || !found.is_empty();
    let surge = surge(run, backlog, rows, explained);
    if !explained {
        // A setback that came well into a rise did not start it, so it stands only beside a surge that did.
        let started_it = |row: usize| row <= rows.start + rows.len().div_ceil(4);
        match setback(run, consumer, rows).filter(|(row, _)| surge.is_some() || started_it(*row)) {
            Some((row, how)) => found.push(slow_consumer(run, backlog, consumer, &(row..rows.end), Some(how))),
            None if surge.is_none() => found.push(slow_consumer(run, backlog, consumer, rows, None)),
            None => {}
        }
    }
    surge.into_iter().chain(found).chain(alarm).collect()
}

fn surge(run: &Run, backlog: &Backlog, rows: &Rows, held_back: bool) -> Option<Finding> {
    let sending = active(&backlog.arrivals)?;
    let (before, after) = (sending.start + 1..rows.start, rows.end..sending.end - 1);
    let usual_rows = [before, after].into_iter().find(|rows| rows.len() >= 3)?;
    let usual = gain(&backlog.arrivals, &usual_rows) / run.seconds(&usual_rows);
    let arriving = gain(&backlog.arrivals, rows) / run.seconds(rows);
    let error = backlog.noise(rows) / run.seconds(rows) + backlog.noise(&usual_rows) / run.seconds(&usual_rows);
    if arriving < usual * SURGE || arriving - usual < 3.0 * error {
        return None;
    }
    let evidence = format!(
        "{} got {} for {}, against {} otherwise, and {} piled up",
        backlog.part.name(),
        rate(arriving),
        span(run.seconds(rows)),
        rate(usual),
        some(peak(&backlog.waiting, rows), "message"),
    );
    let scales = run.scenario.consumers_of(backlog.queue).find_map(|(index, _)| scaling_advice(run, index, rows));
    let advice = match held_back {
        _ if run.replays_into(backlog.queue, rows) => "give the replay a `rate` within the spare capacity",
        true => "spread the peak out, or lift the limit that it ran into",
        false if run.scenario.consumers_of(backlog.queue).any(|(index, _)| is_partition_bound(run, index, rows)) => {
            "more instances will not help; add partitions for the peak or spread it out, unless the wait is acceptable"
        }
        false => scales.unwrap_or("add consumers for the peak or spread it out, unless the wait is acceptable"),
    };
    Some(run.finding("producer-surge", &backlog.part, rows.start, evidence, advice))
}

fn is_partition_bound(run: &Run, consumer: usize, rows: &Rows) -> bool {
    let (settings, instances) = (run.settings_in(rows), peak(run.consumer(consumer).column("instances"), rows));
    settings.is_partition_bound(&settings.consumers[consumer], instances)
}

fn scaling_advice(run: &Run, consumer: usize, rows: &Rows) -> Option<&'static str> {
    let settings = &run.scenario.consumers[consumer];
    let most = settings.autoscale?.max * run.scenario.queues[settings.from[0]].shards;
    Some(match run.consumer(consumer).column("instances")[rows.start.midpoint(rows.end - 1)] >= most as f64 {
        true => "the autoscaler is at its limit, so raise `autoscale.max` or speed up the handler",
        false => "the autoscaler lags behind, so keep more instances running or let it react sooner",
    })
}

/// Whether a stretch began while the broker was down, or before the consumer was due to be back.
pub fn began_in_restart(run: &Run, consumer: usize, rows: &Rows) -> bool {
    let reconnect = run.scenario.consumers[consumer].reconnect;
    run.scenario.events.iter().filter(|event| event.restart.is_some()).any(|event| {
        let latest = event.starts(run.start_of(rows.start + 1)).last();
        latest.is_some_and(|start| {
            start.saturating_add(event.lasts).saturating_add(reconnect) >= run.start_of(rows.start)
        })
    })
}

fn memory_alarm(run: &Run, backlog: &Backlog, rows: &Rows) -> Option<Finding> {
    let first = rows.clone().find(|&row| run.alarm_seconds(&(row..row + 1)) > 0.0)?;
    let held = peak(backlog.part.column("incoming"), rows);
    let evidence = format!(
        "the memory alarm was on for {}, and held up to {} for {} in publishers' connections",
        span(run.alarm_seconds(rows)),
        some(held, "message"),
        backlog.part.name(),
    );
    let advice = "it blocks every publisher, so drain or bound the deepest queue, or raise `memory_limit`";
    (held > 0.0).then(|| run.finding("broker-bound", &backlog.part, first, evidence, advice))
}

fn broker_bound(run: &Run, backlog: &Backlog, rows: &Rows) -> Option<Finding> {
    let (settings, queue) = (&run.settings_in(rows).queues[backlog.queue], &backlog.part);
    let one_lane = load::busiest_shard(run, backlog.queue).map_or(1.0 / settings.shards as f64, |(_, share)| share);
    let delivering = queue.gain("delivered", rows) / run.seconds(rows);
    let at_limit = delivering * one_lane >= 0.95 * settings.rate && !repeats::spins_in(run, backlog.queue, rows);
    let held_out =
        queue.gain("incoming", rows) > (backlog.growth(rows) / 2.0).max(0.0) && run.alarm_seconds(rows) == 0.0;
    (at_limit || held_out).then(|| {
        let evidence = format!(
            "{} was offered {} and delivered {}, where one queue handles at most {}",
            queue.name(),
            rate(gain(&backlog.arrivals, rows) / run.seconds(rows)),
            rate(delivering),
            rate(settings.rate),
        );
        let advice = "more consumers will not help; split the queue with `shards`, or send fewer and larger messages";
        run.finding("broker-bound", queue, rows.start, evidence, advice)
    })
}

/// The mean seconds for which an attempt held a thread.
pub fn attempt_seconds(run: &Run, consumer: usize, rows: &Rows) -> f64 {
    let part = run.consumer(consumer);
    part.mean("utilization", rows) * load::threads(run, consumer, rows) * run.seconds(rows)
        / part.gain("attempts", rows)
}

/// From which row and how the consumer got worse than it had been, if it did.
fn setback(run: &Run, consumer: usize, rows: &Rows) -> Option<(usize, String)> {
    let (part, before) = (run.consumer(consumer), 0..rows.start);
    let (instances, middle) = (part.column("instances"), rows.start.midpoint(rows.end - 1));
    let (had, has) = (peak(instances, &before), instances[middle]);
    if has < had {
        let fell = (rows.start..=middle).rev().take_while(|&row| instances[row] < had).last()?;
        return Some((fell, format!("its instances fell from {} to {}", count(had), count(has))));
    }
    let (took, takes) = (attempt_seconds(run, consumer, &before), attempt_seconds(run, consumer, rows));
    if !(takes >= SLOWED * took && takes.is_finite() && took > 0.0) {
        return None;
    }
    // It slowed where the running total of thread time beyond the usual is at its lowest.
    let excess = rows.clone().scan(0.0, |sum, row| {
        let (row, so_far) = (row..row + 1, *sum);
        let busy = part.mean("utilization", &row) * load::threads(run, consumer, &row) * run.seconds(&row);
        *sum += busy.max(0.0) - SLOWED * took * part.gain("attempts", &row);
        Some((row.start, so_far))
    });
    let slowed = excess.min_by(|a, b| a.1.total_cmp(&b.1))?.0;
    let takes = attempt_seconds(run, consumer, &(slowed..rows.end));
    takes.is_finite().then(|| (slowed, format!("an attempt took {}, up from {}", span(takes), span(took))))
}

fn slow_consumer(run: &Run, backlog: &Backlog, index: usize, rows: &Rows, setback: Option<String>) -> Finding {
    let (consumer, settings) = (run.consumer(index), &run.scenario.consumers[index]);
    let arriving = gain(&backlog.arrivals, rows) / run.seconds(rows);
    let tried = run.scenario.consumers_of(backlog.queue).map(|(index, _)| run.consumer(index).gain("tried", rows));
    let is_shared = settings.from.len() > 1;
    let started = backlog.part.gain("delivered", rows) - backlog.part.gain("prefetched", rows);
    let handled = if is_shared { started } else { tried.sum() } / run.seconds(rows);
    let (threads, retrying) = (load::threads(run, index, rows), consumer.mean("retrying", rows));
    let sleeps = settings.retry.as_ref().is_some_and(|retry| retry.via.holds_thread()) && retrying > threads / 4.0;
    let hot = load::busiest_shard(run, backlog.queue).filter(|_| consumer.mean("utilization", rows) < 0.95);
    let kind = run.scenario.broker.kind;
    let (detail, advice) = match (setback, hot) {
        _ if groups::is_rewound(run, index, rows) => (
            "a rewind made it read old records again".into(),
            "new records wait behind them, so rewind no further than needed, and at a quiet time".into(),
        ),
        _ if sleeps => (
            format!("{} of its threads slept between retries", share(retrying / threads)),
            match kind {
                Kind::RabbitMq => "let retries wait without a thread, as with via = \"delay-tiers\"".into(),
                Kind::Kafka => "let retries wait outside the partition, with via = \"retry-topics\"".into(),
                _ => "leave retries to the broker, whose ladder holds no thread".into(),
            },
        ),
        _ if run.breaker_is_open(index, rows) => (
            "its breaker was open".into(),
            "fix what fails, or shorten `breaker.open` so that it notices the recovery sooner".into(),
        ),
        _ if began_in_restart(run, index, rows) => (
            "it was cut off by a restart of the broker".into(),
            "shorten `reconnect`, and keep enough spare capacity to catch up".into(),
        ),
        _ if consumer.gain("disconnects", rows) > 0.0 && consumer.mean("utilization", rows) < 0.5 => (
            format!("it lost its subscription {}", some(consumer.gain("disconnects", rows), "time")),
            match kind.is_log() {
                true => "stop what ends it, such as a crash on poison, or shorten `reconnect`".into(),
                false => "stop what ends it, such as a crash on poison or the consumer timeout, or shorten `reconnect`"
                    .into(),
            },
        ),
        _ if settings.own::<RocketMqGroup>().orderly && consumer.gain("failed", rows) > run.seconds(rows) / 2.0 => (
            format!("{} each paused an orderly queue for 1s", some(consumer.gain("failed", rows), "failure")),
            "fix what fails, or give up the order so that retries wait on the ladder".into(),
        ),
        (Some(setback), _) => (setback, "restore it, or keep enough spare capacity to ride this out".into()),
        _ if handled == 0.0 && threads < 1.0 => ("no instance was running".into(), "start its instances".into()),
        _ if is_partition_bound(run, index, rows) => (
            format!("every {} already had a reader of its own", groups::partition_word(run)),
            "more instances will not help; raise `partitions` with them, or speed up the handler".into(),
        ),
        _ if consumer.gain("rebalances", rows) > 0.0 && settings.autoscale.is_none() && handled < arriving / 2.0 => (
            format!("its group rebalanced {}", some(consumer.gain("rebalances", rows), "time")),
            "change its members less often, and keep enough spare capacity to catch up".into(),
        ),
        (_, Some((shard, part))) => (
            format!("the shard `{shard}` got {} of the messages", share(part)),
            "spread the keys more evenly, or speed up the handler".into(),
        ),
        _ if run.scenario.queues[backlog.queue].single_active_consumer => (
            "only one instance is active".into(),
            "more instances will not help; shard the queue or speed up the handler".into(),
        ),
        _ if let Some(advice) = scaling_advice(run, index, rows) => {
            (format!("it had up to {}", some(peak(consumer.column("instances"), rows), "instance")), advice.into())
        }
        _ if is_shared => (
            format!("its threads, which other queues share, were {} busy", share(consumer.mean("utilization", rows))),
            "add instances, or give this queue a consumer of its own".into(),
        ),
        _ => (
            format!("its threads were {} busy", share(consumer.mean("utilization", rows))),
            match arriving / handled {
                factor if factor.is_finite() && factor > 1.0 => {
                    format!("add instances or speed up the handler, for over {} times the capacity", count(factor))
                }
                _ => "add instances or speed up the handler".into(),
            },
        ),
    };
    let (name, queue) = (consumer.name(), backlog.part.name());
    let evidence = format!("{queue} got {} and {name} took {}, while {detail}", rate(arriving), rate(handled));
    run.finding("slow-consumer", &consumer, rows.start, evidence, &advice)
}
