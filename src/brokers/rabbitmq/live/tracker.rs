//! Accounts for every message by its id, from what a client can see.
//!
//! While the run goes, a message's copies in the broker are presumed from publishes, acks and the tap of dead letters.
//! At the end the queues are drained, and what is found there overrules what was presumed.

use rustc_hash::FxHashMap;

use super::amqp::label::{Death, Label, Received};
use crate::base::time::{SECOND, Time};
use crate::engine::metrics::ledger::{Branch, Loss};
use crate::engine::port::{Envelope, MessageId, Onward};
use crate::engine::world::RunContext;
use crate::scenario::routing::{self, Stop};
use crate::scenario::{Overflow, Place, Scenario, Via};

/// What is presumed of one message.
#[derive(Clone, Copy, Default)]
struct Tracked {
    /// Its copies in the broker that are on their way, and those that are parked.
    active: u16,
    parked: u16,
    /// Why it will have gone, if it is not found.
    likely_loss: Option<Loss>,
    /// Whether it was seen at or after the end, and then whether in a place that parks.
    found: Option<bool>,
    /// Whether the delay plugin, which cannot be drained, may hold it.
    out_of_sight: bool,
    published: bool,
    /// Whether this id stands for a message, and whether for one that is forgotten together with another.
    is_open: bool,
    is_fork: bool,
    /// For how many sweeps in a row it has had no copy.
    idle_sweeps: u8,
}

/// A message with no copy can still come back, if its ack was lost with a connection. So it is kept for so many sweeps,
/// which is twice as long as a run waits for a broker.
const IDLE_SWEEPS: u8 = 12;
const SWEEP_GAP: Time = 10 * SECOND;

pub struct Tracker {
    messages: Vec<Tracked>,
    swept_at: Time,
    /// For a message that reached several queues: each queue, once known, and the message that stands for it there.
    branches: FxHashMap<MessageId, Vec<(Option<usize>, MessageId)>>,
    /// For each producer, how many queues its publishes reach.
    fan_out: Vec<usize>,
    /// For each consumer, the queues that its successes reach.
    next_stages: Vec<Vec<usize>>,
    /// The queues that a producer's message reaches when it dies in a queue with a routing key.
    dead_letter_targets: FxHashMap<(usize, u16, String), Vec<usize>>,
}

/// How many queues a message reaches from `start`. A hash exchange counts as one.
fn queues_reached(scenario: &Scenario, start: Place, key: &str, producer: usize) -> usize {
    let headers = &scenario.producers[producer].headers;
    let count = |stop: Stop| match stop {
        Stop::Delay(exchange) => routing::route(scenario, Place::Exchange(exchange), key, headers, true).len(),
        Stop::Queue(_) | Stop::Hash(_) => 1,
    };
    routing::route(scenario, start, key, headers, false).into_iter().map(count).sum()
}

impl Tracker {
    pub fn new(scenario: &Scenario) -> Self {
        let fan_out = scenario
            .producers
            .iter()
            .enumerate()
            .map(|(index, p)| queues_reached(scenario, p.to, &p.routing_key, index));
        Self {
            messages: Vec::new(),
            swept_at: 0,
            branches: FxHashMap::default(),
            fan_out: fan_out.collect(),
            next_stages: scenario
                .consumers
                .iter()
                .map(|it| Vec::from_iter(routing::next_stage(scenario, it)))
                .collect(),
            dead_letter_targets: FxHashMap::default(),
        }
    }

    fn open(&mut self, ctx: &mut RunContext, id: MessageId) {
        self.messages.resize(self.messages.len().max(id as usize + 1), Tracked::default());
        if !std::mem::replace(&mut self.messages[id as usize].is_open, true) {
            ctx.recorder.pin(id);
        }
    }

    pub fn knows(&self, ctx: &RunContext, label: Label) -> bool {
        self.messages.get(label.message as usize).is_some_and(|tracked| tracked.is_open)
            && ctx.recorder.message(label.message).created == label.created
    }

    /// A message and all its forks.
    fn family(&self, id: MessageId) -> Vec<MessageId> {
        let forks = self.branches.get(&id).into_iter().flatten().filter(|branch| branch.1 != id);
        forks.flat_map(|branch| self.family(branch.1)).chain([id]).collect()
    }

    /// Forgets the messages that are long finished, so that memory does not grow with the length of the run.
    pub fn sweep_if_due(&mut self, ctx: &mut RunContext) {
        if ctx.now() < self.swept_at + SWEEP_GAP {
            return;
        }
        self.swept_at = ctx.now();
        for index in 0..self.messages.len() {
            if !self.messages[index].is_open || self.messages[index].is_fork {
                continue;
            }
            let family = self.family(index as MessageId);
            let is_idle = family.iter().all(|&id| ctx.recorder.message(id).copies() == 0);
            self.messages[index].idle_sweeps = if is_idle { self.messages[index].idle_sweeps + 1 } else { 0 };
            if self.messages[index].idle_sweeps > IDLE_SWEEPS {
                for id in family {
                    self.messages[id as usize] = Tracked::default();
                    self.branches.remove(&id);
                    ctx.recorder.unpin(id);
                }
            }
        }
    }

    /// A publish that may not have reached the broker. It counts as lost from now, until it turns up.
    pub fn lose_publish(&mut self, ctx: &mut RunContext, label: Label, loss: Loss) {
        let is_first_publish = label.retries == 0 && label.stage == 0;
        for id in if is_first_publish { self.family(label.message) } else { vec![label.message] } {
            if self.messages[id as usize].active > 0 {
                self.lose(ctx, id, loss);
            }
        }
    }

    /// The client's copy of a message has become the broker's.
    pub fn republished(&mut self, id: MessageId, delayed: bool) {
        let tracked = &mut self.messages[id as usize];
        (tracked.active, tracked.out_of_sight) = (tracked.active.saturating_add(1), delayed);
    }

    /// A consumer has published its copy. An exchange may give it to several queues.
    pub fn sent_on(&mut self, ctx: &mut RunContext, consumer: usize, envelope: Envelope, to: Onward) {
        let id = envelope.message;
        self.open(ctx, id);
        self.republished(id, matches!(to, Onward::Delayed(wait) if wait > 0));
        let queues = if matches!(to, Onward::Exchange(_)) { self.next_stages[consumer].clone() } else { Vec::new() };
        for (position, queue) in queues.into_iter().enumerate().skip(1) {
            let fork = ctx.recorder.send_on(id, envelope.stage, Branch::Routed(position));
            self.open(ctx, fork);
            self.republished(fork, false);
            if !std::mem::replace(&mut self.messages[fork as usize].is_fork, true) {
                self.branches.entry(id).or_default().push((Some(queue), fork));
            }
        }
    }

    pub fn published(&mut self, ctx: &mut RunContext, id: MessageId, delayed: bool) {
        self.open(ctx, id);
        self.republished(id, delayed);
        let copies = self.fan_out[usize::from(ctx.recorder.message(id).producer)];
        if std::mem::replace(&mut self.messages[id as usize].published, true) {
            for (_, fork) in self.branches.get(&id).cloned().unwrap_or_default().into_iter().take(copies).skip(1) {
                ctx.recorder.revive(fork);
                self.republished(fork, delayed);
            }
        } else if copies > 1 {
            let forks = (1..copies).map(|_| (None, self.fork(ctx, id, 0)));
            let branches = [(None, id)].into_iter().chain(forks).collect();
            self.branches.insert(id, branches);
        }
    }

    /// Whether a producer's messages reach any queue.
    pub fn routes(&self, producer: usize) -> bool {
        self.fan_out[producer] > 0
    }

    /// A client has taken a message out of `lane`, and now has the broker's copy.
    pub fn taken(&mut self, ctx: &mut RunContext, lane: usize, message: &Received) -> MessageId {
        let id = self.identify(ctx, message.label, lane, &message.deaths);
        self.give_up_copy(ctx, id);
        id
    }

    fn fork(&mut self, ctx: &mut RunContext, id: MessageId, stage: u8) -> MessageId {
        let fork = ctx.recorder.fork(id, stage);
        self.open(ctx, fork);
        self.messages[fork as usize].is_fork = true;
        self.republished(fork, self.messages[id as usize].out_of_sight);
        fork
    }

    /// The message that a copy in `lane` stands for, given the deaths on its way there.
    fn identify(&mut self, ctx: &RunContext, label: Label, lane: usize, deaths: &[Death]) -> MessageId {
        // What a client sends on is already labelled with its own fork.
        let is_first_publish = label.retries == 0 && label.stage == 0;
        let way =
            deaths.iter().rev().map(|death| death.lane).chain([lane]).map(|lane| ctx.settings.lanes().all[lane].queue);
        way.fold(label.message, |id, queue| {
            let Some(branches) = self.branches.get_mut(&id) else { return id };
            let position = branches.iter().position(|branch| branch.0 == Some(queue));
            let first_queue = deaths.last().map_or(lane, |death| death.lane);
            let unclaimed = || {
                branches.iter().position(|branch| {
                    is_first_publish && branch.0.is_none() && ctx.settings.lanes().all[first_queue].queue == queue
                })
            };
            position.or_else(unclaimed).map_or(id, |position| {
                branches[position].0 = Some(queue);
                branches[position].1
            })
        })
    }

    /// Receiving a message proves that the broker has a copy on its way, whatever was presumed.
    fn prove_active(&mut self, ctx: &mut RunContext, id: MessageId) {
        let (tracked, recorder) = (&mut self.messages[id as usize], &mut ctx.recorder);
        tracked.out_of_sight = false;
        if tracked.active == 0 {
            tracked.active = 1;
            if tracked.parked > 0 {
                tracked.parked -= 1;
                recorder.unpark(id);
            } else {
                recorder.revive(id);
            }
        }
    }

    pub fn delivered(&mut self, ctx: &mut RunContext, consumer: usize, lane: usize, message: &Received) -> Envelope {
        let id = self.identify(ctx, message.label, lane, &message.deaths);
        self.prove_active(ctx, id);
        let rejections = || message.deaths.iter().filter(|death| death.reason == Loss::Rejected);
        let retries = match ctx.settings.consumers[consumer].retry.as_ref().map(|retry| retry.via) {
            Some(Via::DeadLetter) => {
                rejections().find(|death| death.lane == lane).map_or(0, |death| death.count.min(65_535) as u16)
            }
            _ if rejections().next().is_some() => 0,
            _ => message.label.retries,
        };
        Envelope { message: id, retries, stage: message.label.stage, failures: 0 }
    }

    /// The broker is about to release one copy, by an ack or a loss.
    pub fn give_up_copy(&mut self, ctx: &mut RunContext, id: MessageId) {
        self.prove_active(ctx, id);
        self.messages[id as usize].active -= 1;
    }

    pub fn lose(&mut self, ctx: &mut RunContext, id: MessageId, loss: Loss) {
        self.give_up_copy(ctx, id);
        ctx.recorder.lose(id, loss);
    }

    pub fn refused(&mut self, ctx: &mut RunContext, label: Label) {
        let (id, scenario) = (label.message, &ctx.settings);
        // A broker also answers with a nack while a queue's node is down.
        if scenario.queues.iter().all(|queue| queue.overflow == Overflow::DropHead) {
            return self.lose_publish(ctx, label, Loss::Unconfirmed);
        }
        let producer = usize::from(ctx.recorder.message(id).producer);
        if label.retries == 0 && label.stage == 0 {
            ctx.recorder.refused(producer);
        }
        // A nack does not say which of several queues refused, nor whether the queue passed the message on.
        match self.branches.get(&id) {
            Some(branches) => {
                branches.iter().for_each(|branch| self.messages[branch.1 as usize].likely_loss = Some(Loss::Refused))
            }
            None if scenario.queues.iter().any(|queue| queue.overflow == Overflow::RejectPublishDlx) => {
                self.messages[id as usize].likely_loss = Some(Loss::Refused);
            }
            None => self.lose(ctx, id, Loss::Refused),
        }
    }

    /// Follows a dead letter to where the topology sends it. Returns the message that died.
    pub fn died(&mut self, ctx: &mut RunContext, message: &Received) -> Option<(MessageId, Death)> {
        let (&death, earlier) = message.deaths.split_first()?;
        let id = self.identify(ctx, message.label, death.lane, earlier);
        let targets = self.targets_of(ctx, message);
        let is_cycle = |queue: usize| {
            let last_there =
                message.deaths.iter().position(|death| ctx.settings.lanes().all[death.lane].queue == queue);
            last_there
                .is_some_and(|position| message.deaths[..=position].iter().all(|death| death.reason != Loss::Rejected))
        };
        let accepting: Vec<usize> = targets.iter().copied().filter(|&queue| !is_cycle(queue)).collect();
        let settled = self.messages[id as usize].active == 0;
        if accepting.is_empty() && !settled {
            let refuses = ctx.settings.queue_of(death.lane).overflow == Overflow::RejectPublishDlx
                && death.reason == Loss::Maxlen;
            let reason =
                if refuses && !ctx.settings.queue_of(death.lane).quorum { Loss::Refused } else { death.reason };
            self.lose(ctx, id, if targets.is_empty() { reason } else { Loss::Cycle });
        }
        for (position, queue) in accepting.into_iter().enumerate().filter(|_| !settled) {
            let forwarded = if position == 0 { id } else { self.fork(ctx, id, message.label.stage) };
            if position > 0 {
                self.branches.entry(id).or_default().push((Some(queue), forwarded));
            }
            let (tracked, settings) = (&mut self.messages[forwarded as usize], &ctx.settings.queues[queue]);
            tracked.likely_loss = (settings.overflow != Overflow::DropHead).then_some(Loss::Refused);
            if settings.parks_dead_letters() {
                (tracked.active, tracked.parked) = (tracked.active - 1, tracked.parked + 1);
                ctx.recorder.park(forwarded);
            }
        }
        Some((id, death))
    }

    /// The queues that a dead letter's exchange leads to. Of those behind a hash exchange, any one stands for all.
    fn targets_of(&mut self, ctx: &RunContext, message: &Received) -> Vec<usize> {
        let (scenario, producer) = (&ctx.settings, ctx.recorder.message(message.label.message).producer);
        let settings = &scenario.producers[usize::from(producer)];
        let queue = |death: &Death| ctx.settings.queue_of(death.lane);
        let Some(dead_letter) = &queue(&message.deaths[0]).dead_letter else { return Vec::new() };
        let renamed = message.deaths.iter().find_map(|death| queue(death).dead_letter.as_ref()?.routing_key.as_ref());
        let republished = message.label.retries > 0 || message.label.stage > 0;
        let first_key =
            if republished { &queue(&message.deaths[message.deaths.len() - 1]).name } else { &settings.routing_key };
        let key = renamed.unwrap_or(first_key);
        let targets =
            self.dead_letter_targets.entry((message.deaths[0].lane, producer, key.clone())).or_insert_with(|| {
                let count = queues_reached(scenario, dead_letter.to, key, producer.into());
                routing::reachable(scenario, dead_letter.to, key, &settings.headers).into_iter().take(count).collect()
            });
        targets.clone()
    }

    /// The message existed at the end of the run.
    pub fn find(&mut self, id: MessageId, parked: bool) {
        let found = &mut self.messages[id as usize].found;
        *found = Some(found.unwrap_or(true) && parked);
    }

    pub fn find_unconfirmed(&mut self, id: MessageId) {
        let branches = self.branches.get(&id).cloned().unwrap_or_default();
        branches.into_iter().map(|branch| branch.1).chain([id]).for_each(|id| self.find(id, false));
    }

    pub fn find_left(&mut self, ctx: &RunContext, lane: usize, message: &Received) {
        let id = self.identify(ctx, message.label, lane, &message.deaths);
        self.find(id, ctx.settings.queue_of(lane).parks_dead_letters());
    }

    /// A death after the end shows where the message was before.
    pub fn find_dying(&mut self, ctx: &RunContext, message: &Received) {
        if let Some((death, earlier)) = message.deaths.split_first() {
            self.find_left(ctx, death.lane, &Received { label: message.label, deaths: earlier.into() });
        }
    }

    /// Replaces what was presumed by what the drain found.
    pub fn reconcile(&mut self, ctx: &mut RunContext) {
        for (id, tracked) in
            (0..).zip(&mut self.messages).filter(|(_, tracked)| !tracked.out_of_sight || tracked.found.is_some())
        {
            let recorder = &mut ctx.recorder;
            if tracked.found.is_some() {
                recorder.revive(id);
            }
            (0..tracked.parked).for_each(|_| recorder.unpark(id));
            for _ in 0..u32::from(tracked.active) + u32::from(tracked.parked) {
                recorder.lose(id, tracked.likely_loss.unwrap_or(Loss::Unexplained));
            }
            if tracked.found == Some(true) {
                recorder.park(id);
            }
            (tracked.active, tracked.parked) =
                ((tracked.found == Some(false)).into(), (tracked.found == Some(true)).into());
        }
    }

    /// The copies that the broker has of all messages.
    pub fn copies(&self) -> u64 {
        self.messages.iter().map(|tracked| u64::from(tracked.active) + u64::from(tracked.parked)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::metrics::ledger::Message;
    use crate::engine::world::World;
    use crate::scenario::{BASE, ScenarioFile};

    #[test]
    fn a_message_is_forgotten_with_its_forks_once_all_are_long_gone() {
        let text = "duration = '1h'\nexchange.x.type = 'fanout'\nproducer.p = { exchange = 'x', rate = 1 }\n\
                    queue.a.bind = [{ exchange = 'x' }]\nqueue.b.bind = [{ exchange = 'x' }]";
        let scenario = ScenarioFile::parse(text).unwrap().scenario(BASE, &[]).unwrap();
        let (mut world, mut tracker) = (World::new(&scenario), Tracker::new(&scenario));
        let id = world.ctx.recorder.created(Message::new(0, 0, 1, None, false));
        tracker.published(&mut world.ctx, id, false);
        let mut held_after = |gone: MessageId, seconds: u64| {
            tracker.lose(&mut world.ctx, gone, Loss::Purged);
            for _ in 0..seconds {
                world.set_clock(world.ctx.now() + SECOND);
                tracker.sweep_if_due(&mut world.ctx);
            }
            world.ctx.recorder.ledger().held()
        };
        assert_eq!([held_after(id, 300), held_after(id + 1, 100), held_after(id + 1, 140)], [2, 2, 0]);
        assert!(!tracker.knows(&world.ctx, Label::new(Envelope::new(id), 0)));
    }
}
