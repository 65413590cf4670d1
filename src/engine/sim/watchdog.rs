//! Stops a run that would never end or would not fit in memory, and names the cause.

use super::Stopped;
use crate::base::time::{NEVER, Time, seconds};
use crate::base::units::{Unit, show_time};
use crate::engine::broker::Broker;
use crate::engine::client::{Clients, Load};
use crate::engine::metrics::ledger::{COPIES_MAX, HELD_MAX, SUBSCRIPTION_WEIGHT};
use crate::engine::world::{NOTICES_MAX, World};
use crate::scenario::MESSAGES_MAX;

/// A stretch of steps is long enough to judge once it is this long, plus [`STEPS_PER_HELD`] for each message held.
const STRETCH_STEPS: u64 = 4_000_000;
const STEPS_PER_HELD: u64 = 64;
/// A stretch is a loop if it takes more steps than this for each message that it creates or finishes.
const STEPS_PER_PROGRESS_MAX: u64 = 10_000;
/// A loop may go on if it would reach the next event, or the end, within this many steps: about half an hour.
const STEPS_AHEAD_MAX: f64 = 1e11;

/// An event may end a loop, but after this many steps in one the watchdog stops hoping for that.
const STEPS_OF_HOPE: u64 = 200_000_000;
/// No broker takes so many steps in a second. A loop that does, for [`STEPS_OF_DOUBT`], gets only [`STEPS_OF_HOPE`] more.
const STEPS_PER_SECOND_MAX: f64 = 1e8;
const STEPS_OF_DOUBT: u64 = 12_000_000;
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

fn progress(world: &World) -> u64 {
    let meters = &world.recorder.meters;
    let created: u64 = meters.producers.iter().map(|producer| producer.created).sum();
    created + meters.ledger.total - meters.ledger.fates.unfinished
}

fn attempts(world: &World) -> impl Iterator<Item = u64> {
    world.recorder.meters.consumers.iter().map(|consumer| consumer.attempts)
}

fn resent(world: &World) -> impl Iterator<Item = u64> {
    world.recorder.meters.producers.iter().map(|producer| producer.resent)
}

/// The index of the first greatest item.
fn greatest(items: impl Iterator<Item = u64>) -> Option<(usize, u64)> {
    items.enumerate().min_by_key(|item| std::cmp::Reverse(item.1))
}

impl Watchdog {
    pub fn new(world: &World, results_bytes: usize) -> Self {
        Self {
            looped: 0,
            steps: 0,
            began: world.now,
            progress_before: progress(world),
            attempts_before: attempts(world).collect(),
            resent_before: resent(world).collect(),
            resent_at_count: 0,
            results_bytes,
            peaks: [0; PARTS],
        }
    }

    pub fn check(
        &mut self,
        world: &mut World,
        clients: &Clients,
        broker: &impl Broker,
        steps: u64,
        next_event: Time,
    ) -> Result<(), Stopped> {
        self.check_copies(world)?;
        let mut parts = parts(world, &clients.load(), broker.buffered(), self.results_bytes);
        for (part, peak) in parts.iter_mut().zip(&mut self.peaks) {
            *peak = part.count.max(*peak);
            part.count = *peak;
        }
        check_size(world, &parts, broker.is_overwhelmed())?;
        self.steps += steps;
        if self.steps < STRETCH_STEPS + STEPS_PER_HELD * world.recorder.meters.ledger.held() as u64 {
            return Ok(());
        }
        let until = if self.looped < STEPS_OF_HOPE { next_event } else { NEVER }.min(world.scenario.duration);
        let ahead = (until - world.now) as f64 / (world.now - self.began) as f64;
        let loops = progress(world).saturating_sub(self.progress_before) < self.steps / STEPS_PER_PROGRESS_MAX;
        let is_unreal = self.steps as f64 > STEPS_PER_SECOND_MAX * seconds(world.now - self.began);
        let allowed = if is_unreal && self.looped >= STEPS_OF_DOUBT { STEPS_OF_HOPE as f64 } else { STEPS_AHEAD_MAX };
        if loops && ahead * self.steps as f64 > allowed {
            return Err(self.describe_loop(world));
        }
        let looped = if loops { self.looped + self.steps } else { 0 };
        *self = Self {
            looped,
            resent_at_count: self.resent_at_count,
            peaks: self.peaks,
            ..Self::new(world, self.results_bytes)
        };
        Ok(())
    }

    /// The copies that an outbox sends are one message on the books, but each takes memory.
    fn check_copies(&mut self, world: &World) -> Result<(), Stopped> {
        let (ledger, total) = (&world.recorder.meters.ledger, resent(world).sum());
        if total < self.resent_at_count + RESENDS_PER_COUNT && world.to_broker.len() <= COPIES_MAX {
            return Ok(());
        }
        self.resent_at_count = total;
        match greatest(resent(world)).filter(|_| total > 0 && ledger.spare_copies() > COPIES_MAX) {
            None => Ok(()),
            Some((producer, _)) => Err(Stopped {
                cause: format!(
                    "at {} the run holds more than the limit of {} copies that producer `{}` has sent again",
                    show_time(world.now),
                    Unit::Count.show(COPIES_MAX as f64),
                    world.scenario.producers[producer].name
                ),
                fix: "lengthen `resend`".into(),
            }),
        }
    }

    fn describe_loop(&self, world: &World) -> Stopped {
        let busiest = |now: Vec<u64>, before: &[u64]| {
            greatest(now.iter().zip(before).map(|(now, before)| now - before)).filter(|busiest| busiest.1 > 0)
        };
        let consumer = busiest(attempts(world).collect(), &self.attempts_before);
        let (culprit, fix) = match (consumer, busiest(resent(world).collect(), &self.resent_before)) {
            (Some((index, tries)), producer) if producer.is_none_or(|(_, resends)| resends < tries) => (
                format!("consumer `{}` tries the same messages", world.scenario.consumers[index].name),
                "give the loop its real duration with `rtt` or `processing`, or end it with a delivery limit",
            ),
            (_, Some((index, _))) => (
                format!("producer `{}` sends the same messages", world.scenario.producers[index].name),
                "lengthen `resend`",
            ),
            _ => (
                "a queue passes on the same messages, or a timer runs out,".into(),
                "look for a `ttl`, a timeout or a replay that is far shorter than in real life",
            ),
        };
        let now = show_time(world.now);
        Stopped {
            cause: format!("time stops advancing at {now}: {culprit} in a loop that takes next to no time"),
            fix: fix.into(),
        }
    }
}

const PARTS: usize = 10;

/// One use of memory beside the ledger.
struct Part {
    count: usize,
    /// How many waiting messages take as much memory as one of these.
    each: usize,
    what: &'static str,
    fix: &'static str,
}

impl Part {
    fn weight(&self) -> usize {
        self.count * self.each
    }
}

const FEWER_MESSAGES: &str =
    "shorten the run, bound the queue and the prefetch, or scale rates and consumers down together";

fn parts(world: &World, load: &Load, buffered: usize, results_bytes: usize) -> [Part; PARTS] {
    let meters = &world.recorder.meters;
    // A small run need not add up its queues.
    let lanes = if meters.ledger.held() > HELD_MAX / 100 { &meters.queues[..world.lanes.all.len()] } else { &[] };
    let unacked: u64 = lanes.iter().map(|queue| queue.unacked).sum();
    let part = |count, each, what, fix| Part { count, each, what, fix };
    [
        part(unacked as usize + load.in_hand, 2, "unacked messages and attempts", FEWER_MESSAGES),
        part(world.to_broker.len() + world.to_clients.len(), 1, "messages and acks on the network", "shorten `rtt`"),
        part(buffered, 2, "records on their way to a partition", "shorten the delay or the outage, or send less"),
        part(load.calls, 2, "calls to services", "give them a `max_waiting`, or set `cancel_on_timeout`"),
        part(load.remembered, 1, "messages that `dedup` remembers", "shorten its window"),
        part(load.rows, 2, "keys that are stale or still have messages", "use fewer `keys`, or bound the queue"),
        part(load.instances, 8, "instances, stopped ones included", "start and restart fewer"),
        part(
            load.subscriptions,
            SUBSCRIPTION_WEIGHT,
            "subscriptions, closed ones included",
            "start fewer instances, or lengthen `reconnect`",
        ),
        part(load.crashed, 1, "crashes of instances that have not ended", "give the crash a shorter `for`"),
        part(results_bytes >> 20, 1 << 14, "MiB of series and results", "lengthen `interval`, or use fewer windows"),
    ]
}

fn check_size(world: &mut World, parts: &[Part], overwhelmed: bool) -> Result<(), Stopped> {
    world.recorder.meters.ledger.reserved = parts.iter().map(Part::weight).sum();
    let is_full = world.recorder.meters.ledger.is_full();
    let (meters, scenario) = (&world.recorder.meters, &world.scenario);
    let stop = |cause: String, fix: &str| {
        Err(Stopped { cause: format!("at {} {cause}", show_time(world.now)), fix: fix.into() })
    };
    let count = |count: usize| Unit::Count.show(count as f64);
    let busiest_producer = || {
        let producer = greatest(meters.producers.iter().map(|producer| producer.created));
        producer.map_or("", |(index, _)| &scenario.producers[index].name)
    };
    let busiest_queue = || {
        let lane = greatest(meters.queues[..world.lanes.all.len()].iter().map(|queue| queue.entered));
        lane.map_or("", |(index, _)| &world.lanes.all[index].name)
    };
    if world.to_clients.len() > NOTICES_MAX {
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
