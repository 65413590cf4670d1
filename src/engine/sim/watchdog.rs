//! Stops a run that would never end or would not fit in memory, and names the cause.

use super::Stopped;
use crate::base::time::{NEVER, Time, seconds};
use crate::base::units::{Unit, show_time};
use crate::engine::broker::BrokerNode;
use crate::engine::client::{Clients, Footprint};
use crate::engine::metrics::ledger::{COPIES_MAX, HELD_MAX, SUBSCRIPTION_WEIGHT};
use crate::engine::world::{NOTICES_MAX, RunContext, World};
use crate::scenario::MESSAGES_MAX;

/// A stretch of steps is long enough to judge once it is this long, plus [`STEPS_PER_HELD`] for each message held.
const STRETCH_STEPS: u64 = 4_000_000;
const STEPS_PER_HELD: u64 = 64;
/// A stretch is a loop if it takes more steps than this for each message that it creates or finishes.
const STEPS_PER_PROGRESS_MAX: u64 = 10_000;
/// A loop may go on if it would reach the next event, or the end, within this many steps: about half an hour.
const STEPS_AHEAD_MAX: f64 = 1e11;

/// An event may end a loop, but after this many steps in one the watchdog no longer waits for that.
const LOOP_STEPS_MAX: u64 = 200_000_000;
/// No broker takes so many steps in a second. A loop that does, for [`IMPLAUSIBLE_STEPS_MAX`], gets only [`LOOP_STEPS_MAX`] more.
const STEPS_PER_SECOND_MAX: f64 = 1e8;
const IMPLAUSIBLE_STEPS_MAX: u64 = 12_000_000;
/// Counting the copies takes a pass over the messages, so it waits for this many more resends.
const RESENDS_PER_COUNT: u64 = 2_000_000;

pub struct Watchdog {
    /// The steps of all the stretches in a row that were loops.
    looped: u64,
    steps: u64,
    began: Time,
    progress_before: u64,
    attempts_before: Vec<u64>,
    resent_before: Vec<u64>,
    resent_at_count: u64,
    results_bytes: usize,
    /// The highest count of each part so far. Most containers keep the room that they once needed.
    peaks: [usize; PARTS],
}

fn progress(ctx: &RunContext) -> u64 {
    let meters = ctx.recorder.meters();
    let created: u64 = meters.producers.iter().map(|producer| producer.created).sum();
    created + meters.ledger.total - meters.ledger.fates.unfinished
}

fn attempts(ctx: &RunContext) -> impl Iterator<Item = u64> {
    ctx.recorder.meters().consumers.iter().map(|consumer| consumer.attempts)
}

fn resent(ctx: &RunContext) -> impl Iterator<Item = u64> {
    ctx.recorder.meters().producers.iter().map(|producer| producer.resent)
}

/// The index of the first greatest item.
fn greatest(items: impl Iterator<Item = u64>) -> Option<(usize, u64)> {
    items.enumerate().min_by_key(|item| std::cmp::Reverse(item.1))
}

impl Watchdog {
    pub fn new(ctx: &RunContext, results_bytes: usize) -> Self {
        Self {
            looped: 0,
            steps: 0,
            began: ctx.now(),
            progress_before: progress(ctx),
            attempts_before: attempts(ctx).collect(),
            resent_before: resent(ctx).collect(),
            resent_at_count: 0,
            results_bytes,
            peaks: [0; PARTS],
        }
    }

    pub fn check(
        &mut self,
        run: &mut World,
        clients: &Clients,
        broker: &impl BrokerNode,
        steps: u64,
    ) -> Result<(), Stopped> {
        let (commands, notices, next_event) = (run.commands().len(), run.notices().len(), run.next_event());
        let ctx = &mut run.ctx;
        self.check_copies(ctx, commands)?;
        let mut parts = parts(ctx, commands + notices, &clients.footprint(), broker.buffered(), self.results_bytes);
        for (part, peak) in parts.iter_mut().zip(&mut self.peaks) {
            *peak = part.count.max(*peak);
            part.count = *peak;
        }
        check_size(ctx, &parts, notices, broker.is_overwhelmed())?;
        self.steps += steps;
        if self.steps < STRETCH_STEPS + STEPS_PER_HELD * ctx.recorder.ledger().held() as u64 {
            return Ok(());
        }
        let until = if self.looped < LOOP_STEPS_MAX { next_event } else { NEVER }.min(ctx.settings.duration);
        let ahead = (until - ctx.now()) as f64 / (ctx.now() - self.began) as f64;
        let loops = progress(ctx).saturating_sub(self.progress_before) < self.steps / STEPS_PER_PROGRESS_MAX;
        let is_implausible = self.steps as f64 > STEPS_PER_SECOND_MAX * seconds(ctx.now() - self.began);
        let allowed = if is_implausible && self.looped >= IMPLAUSIBLE_STEPS_MAX {
            LOOP_STEPS_MAX as f64
        } else {
            STEPS_AHEAD_MAX
        };
        if loops && ahead * self.steps as f64 > allowed {
            return Err(self.describe_loop(ctx));
        }
        let looped = if loops { self.looped + self.steps } else { 0 };
        *self = Self {
            looped,
            resent_at_count: self.resent_at_count,
            peaks: self.peaks,
            ..Self::new(ctx, self.results_bytes)
        };
        Ok(())
    }

    /// The copies that an outbox sends are one message in the ledger, but each takes memory.
    fn check_copies(&mut self, ctx: &RunContext, commands: usize) -> Result<(), Stopped> {
        let (ledger, total) = (ctx.recorder.ledger(), resent(ctx).sum());
        if total < self.resent_at_count + RESENDS_PER_COUNT && commands <= COPIES_MAX {
            return Ok(());
        }
        self.resent_at_count = total;
        match greatest(resent(ctx)).filter(|_| total > 0 && ledger.spare_copies() > COPIES_MAX) {
            None => Ok(()),
            Some((producer, _)) => Err(Stopped {
                cause: format!(
                    "at {} the run holds more than the limit of {} copies that producer `{}` has sent again",
                    show_time(ctx.now()),
                    Unit::Count.show(COPIES_MAX as f64),
                    ctx.settings.producers[producer].name
                ),
                fix: "lengthen `resend`".into(),
            }),
        }
    }

    fn describe_loop(&self, ctx: &RunContext) -> Stopped {
        let busiest = |now: Vec<u64>, before: &[u64]| {
            greatest(now.iter().zip(before).map(|(now, before)| now - before)).filter(|busiest| busiest.1 > 0)
        };
        let consumer = busiest(attempts(ctx).collect(), &self.attempts_before);
        let (culprit, fix) = match (consumer, busiest(resent(ctx).collect(), &self.resent_before)) {
            (Some((index, tries)), producer) if producer.is_none_or(|(_, resends)| resends < tries) => (
                format!("consumer `{}` tries the same messages", ctx.settings.consumers[index].name),
                "give the loop its real duration with `rtt` or `processing`, or end it with a delivery limit",
            ),
            (_, Some((index, _))) => (
                format!("producer `{}` sends the same messages", ctx.settings.producers[index].name),
                "lengthen `resend`",
            ),
            _ => (
                "a queue passes on the same messages, or a timer runs out,".into(),
                "look for a `ttl`, a timeout or a replay that is far shorter than in real life",
            ),
        };
        let now = show_time(ctx.now());
        Stopped {
            cause: format!("time stops advancing at {now}: {culprit} in a loop that takes next to no time"),
            fix: fix.into(),
        }
    }
}

const PARTS: usize = 10;

/// One use of memory beside the ledger.
struct MemoryUse {
    count: usize,
    /// How many waiting messages take as much memory as one of these.
    each: usize,
    what: &'static str,
    fix: &'static str,
}

impl MemoryUse {
    fn weight(&self) -> usize {
        self.count * self.each
    }
}

const FEWER_MESSAGES: &str =
    "shorten the run, bound the queue and the prefetch, or scale rates and consumers down together";

fn parts(
    ctx: &RunContext,
    in_flight: usize,
    footprint: &Footprint,
    buffered: usize,
    results_bytes: usize,
) -> [MemoryUse; PARTS] {
    let meters = ctx.recorder.meters();
    // A small run need not add up its queues.
    let lanes =
        if meters.ledger.held() > HELD_MAX / 100 { &meters.queues[..ctx.settings.lanes().all.len()] } else { &[] };
    let unacked: u64 = lanes.iter().map(|queue| queue.unacked).sum();
    let part = |count, each, what, fix| MemoryUse { count, each, what, fix };
    [
        part(unacked as usize + footprint.in_hand, 2, "unacked messages and attempts", FEWER_MESSAGES),
        part(in_flight, 1, "messages and acks on the network", "shorten `rtt`"),
        part(buffered, 2, "records on their way to a partition", "shorten the delay or the outage, or send less"),
        part(footprint.calls, 2, "calls to services", "give them a `max_waiting`, or set `cancel_on_timeout`"),
        part(footprint.remembered, 1, "messages that `dedup` remembers", "shorten its window"),
        part(footprint.rows, 2, "keys that are stale or still have messages", "use fewer `keys`, or bound the queue"),
        part(footprint.instances, 8, "instances, stopped ones included", "start and restart fewer"),
        part(
            footprint.subscriptions,
            SUBSCRIPTION_WEIGHT,
            "subscriptions, closed ones included",
            "start fewer instances, or lengthen `reconnect`",
        ),
        part(footprint.crashed, 1, "crashes of instances that have not ended", "give the crash a shorter `for`"),
        part(results_bytes >> 20, 1 << 14, "MiB of series and results", "lengthen `interval`, or use fewer windows"),
    ]
}

fn check_size(ctx: &mut RunContext, parts: &[MemoryUse], notices: usize, overwhelmed: bool) -> Result<(), Stopped> {
    ctx.recorder.set_reserved_memory(parts.iter().map(MemoryUse::weight).sum());
    let is_full = ctx.recorder.is_full();
    let (meters, scenario) = (ctx.recorder.meters(), &ctx.settings);
    let stop = |cause: String, fix: &str| {
        Err(Stopped { cause: format!("at {} {cause}", show_time(ctx.now())), fix: fix.into() })
    };
    let count = |count: usize| Unit::Count.show(count as f64);
    let busiest_producer = || {
        let producer = greatest(meters.producers.iter().map(|producer| producer.created));
        producer.map_or("", |(index, _)| &scenario.producers[index].name)
    };
    let busiest_queue = || {
        let lane = greatest(meters.queues[..ctx.settings.lanes().all.len()].iter().map(|queue| queue.entered));
        lane.map_or("", |(index, _)| &ctx.settings.lanes().all[index].name)
    };
    if notices > NOTICES_MAX {
        let cause = format!(
            "more than the limit of {} deliveries are on their way, most from `{}`",
            count(NOTICES_MAX),
            busiest_queue()
        );
        return stop(cause, "set a `prefetch` or a `queue_rate`");
    }
    if is_full {
        let largest = parts.iter().max_by_key(|part| part.weight()).expect("there are parts");
        let limit = format!("the run needs more memory than the limit of {} messages", count(HELD_MAX));
        let busiest = format!("the busiest producer is `{}` and queue `{}`", busiest_producer(), busiest_queue());
        let (messages, other) = (count(meters.ledger.id_limit()), count(largest.count));
        let fix = if largest.weight() > meters.ledger.weight() { largest.fix } else { FEWER_MESSAGES };
        return match largest.weight() > HELD_MAX / 10 {
            true => stop(
                format!("{limit}: it has held {other} {}, with a backlog of up to {messages}; {busiest}", largest.what),
                fix,
            ),
            false => stop(format!("{limit}; {busiest}"), fix),
        };
    }
    if overwhelmed {
        let cause = format!("dead letters multiply without end, around queue `{}`", busiest_queue());
        return stop(cause, "do not dead-letter to an exchange that leads back to several of the same queues");
    }
    if meters.ledger.total > MESSAGES_MAX {
        let cause = format!("the run passes the limit of 4 billion messages, most from `{}`", busiest_producer());
        return stop(cause, "shorten the run");
    }
    Ok(())
}
