//! Accounts for every message by its id, from what a client can see.
//!
//! While the run goes, a message's copies in the broker are presumed from publishes, acks and the tap of dead letters.
//! At the end the queues are drained, and what is found there overrules what was presumed.

use rustc_hash::FxHashMap;

use super::amqp::label::{Death, Label, Sighting};
use crate::engine::metrics::ledger::Loss;
use crate::engine::port::{Envelope, MessageId};
use crate::engine::world::RunContext;
use crate::scenario::routing::{self, Stop};
use crate::scenario::{Overflow, Place, Scenario, Via};

/// What is believed of one message.
#[derive(Clone, Copy, Default)]
struct Belief {
    /// Its copies in the broker that are on their way, and those that are parked.
    active: u16,
    parked: u16,
    /// Why it will have gone, if it is not found.
    suspicion: Option<Loss>,
    /// Whether it was seen at or after the end, and then whether in a place that parks.
    found: Option<bool>,
    /// Whether the delay plugin, which cannot be drained, may hold it.
    out_of_sight: bool,
    published: bool,
}

pub struct Books {
    beliefs: Vec<Belief>,
    /// For a message that reached several queues: each queue, once known, and the message that stands for it there.
    branches: FxHashMap<MessageId, Vec<(Option<usize>, MessageId)>>,
    /// For each producer, how many queues its publishes reach.
    fan_out: Vec<usize>,
    /// The queues that a producer's message reaches when it dies in a queue with a routing key.
    heirs: FxHashMap<(usize, u16, String), Vec<usize>>,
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

impl Books {
    pub fn new(scenario: &Scenario) -> Self {
        let fan_out = scenario
            .producers
            .iter()
            .enumerate()
            .map(|(index, p)| queues_reached(scenario, p.to, &p.routing_key, index));
        Self {
            beliefs: Vec::new(),
            branches: FxHashMap::default(),
            fan_out: fan_out.collect(),
            heirs: FxHashMap::default(),
        }
    }

    fn open(&mut self, ctx: &mut RunContext, id: MessageId) {
        ctx.recorder.pin(id);
        self.beliefs.resize(self.beliefs.len().max(id as usize + 1), Belief::default());
    }

    pub fn knows(&self, label: Label) -> bool {
        (label.message as usize) < self.beliefs.len()
    }

    /// The client's copy of a message has become the broker's.
    pub fn republished(&mut self, id: MessageId, delayed: bool) {
        let belief = &mut self.beliefs[id as usize];
        (belief.active, belief.out_of_sight) = (belief.active.saturating_add(1), delayed);
    }

    pub fn published(&mut self, ctx: &mut RunContext, id: MessageId, delayed: bool) {
        self.open(ctx, id);
        self.republished(id, delayed);
        let copies = self.fan_out[usize::from(ctx.recorder.message(id).producer)];
        if std::mem::replace(&mut self.beliefs[id as usize].published, true) {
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
    pub fn taken(&mut self, ctx: &mut RunContext, lane: usize, message: &Sighting) -> MessageId {
        let id = self.identify(ctx, message.label, lane, &message.deaths);
        self.give_up_copy(ctx, id);
        id
    }

    fn fork(&mut self, ctx: &mut RunContext, id: MessageId, stage: u8) -> MessageId {
        let fork = ctx.recorder.fork(id, stage);
        self.open(ctx, fork);
        self.republished(fork, self.beliefs[id as usize].out_of_sight);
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

    /// A sighting proves that the broker has a copy on its way, whatever was believed.
    fn prove_active(&mut self, ctx: &mut RunContext, id: MessageId) {
        let (belief, recorder) = (&mut self.beliefs[id as usize], &mut ctx.recorder);
        belief.out_of_sight = false;
        if belief.active == 0 {
            belief.active = 1;
            if belief.parked > 0 {
                belief.parked -= 1;
                recorder.unpark(id);
            } else {
                recorder.revive(id);
            }
        }
    }

    pub fn delivered(&mut self, ctx: &mut RunContext, consumer: usize, lane: usize, message: &Sighting) -> Envelope {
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
        self.beliefs[id as usize].active -= 1;
    }

    pub fn lose(&mut self, ctx: &mut RunContext, id: MessageId, loss: Loss) {
        self.give_up_copy(ctx, id);
        ctx.recorder.lose(id, loss);
    }

    pub fn refused(&mut self, ctx: &mut RunContext, label: Label) {
        let (id, scenario) = (label.message, &ctx.settings);
        let producer = usize::from(ctx.recorder.message(id).producer);
        if label.retries == 0 && label.stage == 0 {
            ctx.recorder.refused(producer);
        }
        // A nack does not say which of several queues refused, nor whether the queue passed the message on.
        match self.branches.get(&id) {
            Some(branches) => {
                branches.iter().for_each(|branch| self.beliefs[branch.1 as usize].suspicion = Some(Loss::Refused))
            }
            None if scenario.queues.iter().any(|queue| queue.overflow == Overflow::RejectPublishDlx) => {
                self.beliefs[id as usize].suspicion = Some(Loss::Refused);
            }
            None => self.lose(ctx, id, Loss::Refused),
        }
    }

    /// Follows a dead letter to where the topology sends it. Returns the message that died.
    pub fn died(&mut self, ctx: &mut RunContext, message: &Sighting) -> Option<(MessageId, Death)> {
        let (&death, earlier) = message.deaths.split_first()?;
        let id = self.identify(ctx, message.label, death.lane, earlier);
        let heirs = self.heirs_of(ctx, message);
        let is_cycle = |queue: usize| {
            let last_there =
                message.deaths.iter().position(|death| ctx.settings.lanes().all[death.lane].queue == queue);
            last_there
                .is_some_and(|position| message.deaths[..=position].iter().all(|death| death.reason != Loss::Rejected))
        };
        let takers: Vec<usize> = heirs.iter().copied().filter(|&queue| !is_cycle(queue)).collect();
        let settled = self.beliefs[id as usize].active == 0;
        if takers.is_empty() && !settled {
            let refuses = ctx.settings.queue_of(death.lane).overflow == Overflow::RejectPublishDlx
                && death.reason == Loss::Maxlen;
            let reason =
                if refuses && !ctx.settings.queue_of(death.lane).quorum { Loss::Refused } else { death.reason };
            self.lose(ctx, id, if heirs.is_empty() { reason } else { Loss::Cycle });
        }
        for (position, queue) in takers.into_iter().enumerate().filter(|_| !settled) {
            let heir = if position == 0 { id } else { self.fork(ctx, id, message.label.stage) };
            if position > 0 {
                self.branches.entry(id).or_default().push((Some(queue), heir));
            }
            let (belief, settings) = (&mut self.beliefs[heir as usize], &ctx.settings.queues[queue]);
            belief.suspicion = (settings.overflow != Overflow::DropHead).then_some(Loss::Refused);
            if settings.parks_dead_letters() {
                (belief.active, belief.parked) = (belief.active - 1, belief.parked + 1);
                ctx.recorder.park(heir);
            }
        }
        Some((id, death))
    }

    /// The queues that a dead letter's exchange leads to. Of those behind a hash exchange, any one stands for all.
    fn heirs_of(&mut self, ctx: &RunContext, message: &Sighting) -> Vec<usize> {
        let (scenario, producer) = (&ctx.settings, ctx.recorder.message(message.label.message).producer);
        let settings = &scenario.producers[usize::from(producer)];
        let queue = |death: &Death| ctx.settings.queue_of(death.lane);
        let Some(dead_letter) = &queue(&message.deaths[0]).dead_letter else { return Vec::new() };
        let renamed = message.deaths.iter().find_map(|death| queue(death).dead_letter.as_ref()?.routing_key.as_ref());
        let republished = message.label.retries > 0 || message.label.stage > 0;
        let first_key =
            if republished { &queue(&message.deaths[message.deaths.len() - 1]).name } else { &settings.routing_key };
        let key = renamed.unwrap_or(first_key);
        let heirs = self.heirs.entry((message.deaths[0].lane, producer, key.clone())).or_insert_with(|| {
            let count = queues_reached(scenario, dead_letter.to, key, producer.into());
            routing::reachable(scenario, dead_letter.to, key, &settings.headers).into_iter().take(count).collect()
        });
        heirs.clone()
    }

    /// The message existed at the end of the run.
    pub fn find(&mut self, id: MessageId, parked: bool) {
        let found = &mut self.beliefs[id as usize].found;
        *found = Some(found.unwrap_or(true) && parked);
    }

    pub fn find_unconfirmed(&mut self, id: MessageId) {
        let branches = self.branches.get(&id).cloned().unwrap_or_default();
        branches.into_iter().map(|branch| branch.1).chain([id]).for_each(|id| self.find(id, false));
    }

    pub fn find_left(&mut self, ctx: &RunContext, lane: usize, message: &Sighting) {
        let id = self.identify(ctx, message.label, lane, &message.deaths);
        self.find(id, ctx.settings.queue_of(lane).parks_dead_letters());
    }

    /// A death after the end shows where the message was before.
    pub fn find_dying(&mut self, ctx: &RunContext, message: &Sighting) {
        if let Some((death, earlier)) = message.deaths.split_first() {
            self.find_left(ctx, death.lane, &Sighting { label: message.label, deaths: earlier.into() });
        }
    }

    /// Replaces every belief by what the drain found.
    pub fn reconcile(&mut self, ctx: &mut RunContext) {
        for (id, belief) in
            (0..).zip(&self.beliefs).filter(|(_, belief)| !belief.out_of_sight || belief.found.is_some())
        {
            let recorder = &mut ctx.recorder;
            if belief.found.is_some() {
                recorder.revive(id);
            }
            (0..belief.parked).for_each(|_| recorder.unpark(id));
            for _ in 0..u32::from(belief.active) + u32::from(belief.parked) {
                recorder.lose(id, belief.suspicion.unwrap_or(Loss::Unexplained));
            }
            if belief.found == Some(true) {
                recorder.park(id);
            }
        }
    }
}
