//! The FIFO's node. Its oldest message goes to the first subscription that has room.

use std::collections::VecDeque;

use slab::Slab;

use crate::base::time::{NEVER, Time};
use crate::engine::broker::{BrokerNode, CommandNode};
use crate::engine::metrics::ledger::Loss;
use crate::engine::metrics::{Census, Worker};
use crate::engine::port::{Command, Envelope, Notice, Onward, Settlement};
use crate::engine::world::RunContext;
use crate::scenario::Place;
use crate::scenario::timeline::DueEvents;

pub struct Fifo {
    /// For each queue, its messages and since when they are ready. Nothing is sharded, so a lane is a queue.
    ready: Vec<VecDeque<(Time, Envelope)>>,
    subscriptions: Vec<Subscription>,
}

struct Subscription {
    worker: Worker,
    is_open: bool,
    unacked: Slab<Envelope>,
}

impl Fifo {
    pub fn new(ctx: &RunContext) -> Self {
        Self { ready: vec![VecDeque::new(); ctx.settings.queues.len()], subscriptions: Vec::new() }
    }

    fn enqueue(&mut self, ctx: &mut RunContext, lane: usize, envelope: Envelope) {
        ctx.recorder.entered(lane, envelope.message);
        self.ready[lane].push_back((ctx.now(), envelope));
    }

    fn settle(&mut self, ctx: &mut RunContext, worker: Worker, envelope: Envelope, outcome: Settlement) {
        match outcome {
            Settlement::Ack => ctx.recorder.acked(worker, envelope.message),
            Settlement::Nack | Settlement::Requeue | Settlement::GiveBack => {
                ctx.recorder.requeued(worker, envelope.message);
                self.ready[worker.lane].push_back((ctx.now(), envelope));
            }
            Settlement::Reject | Settlement::RejectToRetry => {
                ctx.recorder.left_unacked(worker.lane);
                ctx.recorder.died(worker.lane, envelope.message, Loss::Rejected);
                ctx.recorder.lose(envelope.message, Loss::Rejected);
            }
        }
    }

    fn deliver(&mut self, ctx: &mut RunContext) {
        for (subscription, Subscription { worker, is_open, unacked }) in (0..).zip(&mut self.subscriptions) {
            while *is_open
                && (unacked.len() as u64) < ctx.settings.consumers[worker.consumer].prefetch
                && let Some((since, envelope)) = self.ready[worker.lane].pop_front()
            {
                ctx.recorder.left_ready(worker.lane, since);
                ctx.recorder.delivered(*worker, envelope.message);
                ctx.notify(Notice::Deliver { subscription, receipt: unacked.insert(envelope) as u32, envelope });
            }
        }
        (0..self.ready.len()).for_each(|lane| ctx.recorder.read_gauges(lane));
    }
}

impl CommandNode for Fifo {
    fn handle_command(&mut self, ctx: &mut RunContext, command: Command) {
        match command {
            Command::Publish { producer, first, count } => {
                let settings = &ctx.settings.producers[producer as usize];
                let (Place::Queue(lane), resend) = (settings.to, settings.resend) else { unreachable!("no exchanges") };
                for id in first..first + count {
                    self.enqueue(ctx, lane, Envelope::new(id));
                    if resend.is_some() {
                        let number = ctx.recorder.message(id).number;
                        ctx.notify(Notice::Confirm { producer: producer as u16, number });
                    }
                }
            }
            Command::Republish { envelope, to, .. } => {
                let Onward::Queue { queue, .. } = to else { unreachable!("retries only sleep") };
                self.enqueue(ctx, queue as usize, envelope);
            }
            Command::Subscribe { consumer, instance, lane, .. } => {
                let worker = Worker { consumer: consumer as usize, instance, lane: lane as usize };
                self.subscriptions.push(Subscription { worker, is_open: true, unacked: Slab::new() });
            }
            Command::Settle { subscription, receipt, outcome } => {
                let Subscription { worker, ref mut unacked, .. } = self.subscriptions[subscription as usize];
                if let Some(envelope) = unacked.try_remove(receipt as usize) {
                    self.settle(ctx, worker, envelope, outcome);
                }
            }
            Command::Cancel { subscription, .. } => self.subscriptions[subscription as usize].is_open = false,
            Command::Control { .. } => unreachable!("its clients fetch nothing for themselves"),
            Command::Close { subscription } => {
                let closed = &mut self.subscriptions[subscription as usize];
                closed.is_open = false;
                let worker = closed.worker;
                for (_, envelope) in std::mem::take(&mut closed.unacked) {
                    self.settle(ctx, worker, envelope, Settlement::GiveBack);
                }
            }
        }
        self.deliver(ctx);
    }
}

impl BrokerNode for Fifo {
    fn next_due(&self) -> Time {
        NEVER
    }

    fn fire(&mut self, _: &mut RunContext) {}

    fn apply_events(&mut self, _: &mut RunContext, _: &DueEvents) {}

    fn observe(&self, ctx: &mut RunContext) {
        ctx.recorder.clear_observations();
        for (lane, ready) in self.ready.iter().enumerate() {
            ready.front().inspect(|(since, _)| ctx.recorder.saw_waiting(lane, *since));
        }
    }

    fn census(&self, census: &mut Census) {
        for (lane, ready) in self.ready.iter().enumerate() {
            ready.iter().for_each(|(_, envelope)| census.ready(envelope.message, lane));
        }
        for Subscription { worker, unacked, .. } in &self.subscriptions {
            unacked.iter().for_each(|(_, envelope)| census.unacked(envelope.message, worker.lane));
        }
    }
}
