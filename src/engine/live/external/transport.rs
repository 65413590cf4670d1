//! Turns what a link sees into the run's results.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::{Link, MessageIds, Outgoing, Sighting};
use crate::base::time::Time;
use crate::engine::live::{Incident, Observations, Transport};
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, Worker};
use crate::engine::port::{Command, Envelope, MessageId};
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;
use crate::scenario::{Scenario, routing};

/// After the end, a service that makes no progress for this long has done all that it will. It is twice the usual
/// interval between commits.
const SILENCE: Duration = Duration::from_secs(10);
/// How long a second reply may take after the last first one.
const ECHO: Duration = Duration::from_millis(300);

pub struct ExternalTransport<'a, L> {
    link: L,
    ids: MessageIds,
    sightings: &'a Observations<Sighting>,
    has_replies: bool,
    /// For each message of this process, so many enter the queue.
    shards: u64,
    sent: u64,
    /// By serial number, the messages that await a reply, or without replies a confirm.
    pending: FxHashMap<u64, MessageId>,
    /// For each producer, the queues that its messages reach.
    reached: Vec<Vec<usize>>,
    queues: Vec<WatchedQueue>,
    /// The pending messages that were settled after the end, and the replies that were repeated then.
    settled_late: u64,
    repeated_late: u64,
    /// Whether the wait after the end ran its course, so that what is still pending will get no reply.
    has_waited: bool,
}

#[derive(Clone, Copy, Default)]
struct WatchedQueue {
    /// What it held at the first look, and at the last.
    depths: Option<(u64, u64)>,
    seen_at: Time,
    entered: u64,
    /// What has left it since the start, where the broker says.
    taken: Option<u64>,
}

impl<'a, L: Link> ExternalTransport<'a, L> {
    pub fn new(scenario: &Scenario, link: L, ids: MessageIds, sightings: &'a Observations<Sighting>) -> Self {
        let reached =
            scenario.producers.iter().map(|it| routing::reachable(scenario, it.to, &it.routing_key, &it.headers));
        Self {
            link,
            ids,
            sightings,
            has_replies: scenario.replies().is_some(),
            shards: scenario.shard.map_or(1, |shard| shard.count),
            sent: 0,
            pending: FxHashMap::default(),
            reached: reached.map(Vec::from_iter).collect(),
            queues: vec![WatchedQueue::default(); scenario.queues.len()],
            settled_late: 0,
            repeated_late: 0,
            has_waited: false,
        }
    }

    fn publish(&mut self, ctx: &RunContext, producer: usize, id: MessageId) {
        let (settings, message, serial) = (&ctx.settings.producers[producer], ctx.recorder.message(id), self.sent);
        let mut outgoing =
            Outgoing { producer, serial, id: self.ids.of(serial), key: message.key(), body: String::new() };
        outgoing.body = match &*settings.payload.bodies {
            [] => outgoing.id.chars().chain(std::iter::repeat(' ')).take(settings.size as usize).collect(),
            bodies => outgoing.fill(&bodies[(message.number as usize - 1) % bodies.len()]),
        };
        self.sent += 1;
        self.pending.insert(serial, id);
        self.reached[producer].iter().for_each(|&queue| self.queues[queue].entered += self.shards);
        self.link.send(settings, outgoing);
    }

    fn note_failure(&mut self, ctx: &mut RunContext, serial: u64, loss: Loss) {
        let Some(id) = self.pending.remove(&serial) else { return };
        let producer = usize::from(ctx.recorder.message(id).producer);
        self.reached[producer].iter().for_each(|&queue| self.queues[queue].entered -= self.shards);
        if loss == Loss::Refused {
            ctx.recorder.refused(producer)
        } else {
            ctx.recorder.unroutable(producer)
        }
        ctx.recorder.lose(id, loss);
    }

    fn note_reply(&mut self, ctx: &mut RunContext, serial: u64) {
        let Some(id) = self.pending.remove(&serial) else { return ctx.recorder.saw_duplicates(0, 1) };
        let lane = ctx.settings.lanes().of(ctx.settings.consumers[0].from[0]).start;
        ctx.recorder.succeeded(Worker { consumer: 0, instance: 0, lane }, Envelope::new(id), true);
        ctx.recorder.release(id);
    }

    fn note_depth(&mut self, ctx: &mut RunContext, queue: usize, waiting: u64, taken: Option<u64>) {
        let watched = &mut self.queues[queue];
        let first = watched.depths.map_or(waiting, |depths| depths.0);
        (watched.depths, watched.taken) = (Some((first, waiting)), taken);
        let gap = ctx.now() - std::mem::replace(&mut watched.seen_at, ctx.now());
        // Where the broker does not say what has left, this assumes that nobody else sends to the queue.
        let taken = taken.unwrap_or((first + watched.entered).saturating_sub(waiting));
        ctx.recorder.saw_existing(ctx.settings.lanes().of(queue).start, gap, waiting, taken);
        if ctx.settings.has_topics() {
            let lags = ctx.settings.consumers[0].from.iter().filter_map(|&queue| self.queues[queue].depths);
            ctx.recorder.saw_lag(0, lags.map(|depths| depths.1).sum());
        }
    }

    /// For each queue, what must leave it until the run's last message has, and how many messages the run put there.
    fn waiting(&self) -> impl Iterator<Item = (u64, u64)> {
        self.queues.iter().filter_map(|queue| {
            let (first, last) = queue.depths?;
            Some((queue.taken.map_or(last, |taken| (first + queue.entered).saturating_sub(taken)), queue.entered))
        })
    }

    /// The run's messages that are still in the queues. Older ones leave first.
    fn queued(&self) -> u64 {
        self.waiting().map(|(waiting, entered)| waiting.min(entered)).sum()
    }

    /// The work that is left, with any older messages that come first. It falls as the service makes progress.
    fn ahead(&self) -> u64 {
        self.pending.len() as u64 + self.waiting().map(|queue| queue.0).sum::<u64>()
    }

    /// What the service has yet to do of this run's messages.
    fn outstanding(&self) -> u64 {
        self.pending.len() as u64 + if self.has_replies { 0 } else { self.queued() }
    }

    fn note_late(&mut self, sighting: Sighting) -> Result<(), String> {
        match sighting {
            Sighting::Accepted(_) if self.has_replies => {}
            Sighting::Reply(serial) if !self.pending.contains_key(&serial) => self.repeated_late += 1,
            Sighting::Accepted(serial)
            | Sighting::Refused(serial)
            | Sighting::Unroutable(serial)
            | Sighting::Reply(serial) => {
                self.settled_late += u64::from(self.pending.remove(&serial).is_some());
            }
            Sighting::Depth { queue, waiting, taken } => {
                self.queues[queue].taken = taken;
                self.queues[queue].depths.iter_mut().for_each(|depths| depths.1 = waiting)
            }
            Sighting::Incident(Incident::Fatal(cause)) => return Err(cause),
            Sighting::Incident(Incident::Interrupted) => return Err("that was interrupted".into()),
            Sighting::Incident(_) => {}
        }
        Ok(())
    }
}

impl<L: Link> Transport for ExternalTransport<'_, L> {
    type Observation = Sighting;

    fn handle_command(&mut self, ctx: &mut RunContext, command: Command) {
        if let Command::Publish { producer, first, count } = command {
            (first..first + count).for_each(|id| self.publish(ctx, producer as usize, id));
        }
    }

    fn start(&mut self) {}

    fn apply_events(&mut self, _: &mut RunContext, _: &DueEvents) {}

    fn handle_observation(&mut self, ctx: &mut RunContext, sighting: Sighting) -> Option<Incident> {
        match sighting {
            Sighting::Accepted(_) if self.has_replies => {}
            Sighting::Accepted(serial) => {
                self.pending.remove(&serial).into_iter().for_each(|id| ctx.recorder.handed_over(id))
            }
            Sighting::Refused(serial) => self.note_failure(ctx, serial, Loss::Refused),
            Sighting::Unroutable(serial) => self.note_failure(ctx, serial, Loss::Unroutable),
            Sighting::Reply(serial) => self.note_reply(ctx, serial),
            Sighting::Depth { queue, waiting, taken } => self.note_depth(ctx, queue, waiting, taken),
            Sighting::Incident(incident) => return Some(incident),
        }
        None
    }

    fn stop(&mut self) {}

    /// Only the service may take its messages, so this waits for it.
    fn drain(&mut self, limit: Duration) -> Result<(), String> {
        let began = Instant::now();
        let (mut least, mut progressed, mut has_moved) = (self.ahead(), began, false);
        while progressed.elapsed() < if self.outstanding() == 0 { ECHO } else { SILENCE } {
            if began.elapsed() > limit {
                return Err("it was still at work".into());
            }
            let batch = self.sightings.recv_timeout(ECHO / 4).map(|(_, batch)| batch).unwrap_or_default();
            let before = self.ahead();
            batch.into_iter().try_for_each(|sighting| self.note_late(sighting))?;
            has_moved |= self.ahead() < before;
            if self.ahead() < least {
                (least, progressed, has_moved) = (self.ahead(), Instant::now(), false);
            }
        }
        self.has_waited = true;
        // A few messages in the queue may be those of others. So may many, in a queue that still moves.
        match self.queued() {
            queued if !has_moved && self.outstanding() > 0 && 2 * queued >= self.outstanding() => Err(format!(
                "for {} s it acked or committed nothing more, and {queued} messages are still in its queue",
                SILENCE.as_secs()
            )),
            _ => Ok(()),
        }
    }

    fn reconcile(&mut self, ctx: &mut RunContext, _: impl Iterator<Item = Sighting>, _: bool) {
        if self.has_replies {
            ctx.recorder.saw_duplicates(0, self.repeated_late);
            ctx.recorder.saw_unanswered(0, if self.has_waited { self.pending.len() as u64 } else { 0 });
        }
    }

    fn census(&self, ctx: &RunContext, census: &mut Census) {
        census.in_transit(self.pending.len() as u64 + self.settled_late);
        (0..ctx.settings.lanes().all.len()).for_each(|lane| census.polled_depth(&ctx.recorder, lane, 0));
    }
}
