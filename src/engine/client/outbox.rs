//! What a producer holds back for its rate limit, and what it keeps until the broker confirms it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::base::time::{NEVER, SECOND, Time, from_nanos};
use crate::engine::port::{Command, MessageId};
use crate::engine::world::World;

#[derive(Default)]
pub struct Outbox {
    /// By number, each with the time at which its latest publish reaches the broker.
    unconfirmed: FxHashMap<u32, (MessageId, Option<Time>)>,
    /// Confirmed while a resend was on its way. They stay until it lands, so that it counts as the same messages.
    leaving: VecDeque<(Time, MessageId)>,
    /// When each message was last sent, oldest first. Confirmed ones stay until they reach the front.
    sent: VecDeque<(Time, u32)>,
    /// Copies that wait for the rate limit.
    waiting: VecDeque<MessageId>,
    last_sent: Option<Time>,
}

impl Outbox {
    pub fn add(&mut self, world: &mut World, producer: usize, id: MessageId) {
        if world.scenario.producers[producer].resend.is_some() {
            self.unconfirmed.insert(world.recorder.message(id).number, (id, None));
            world.recorder.meters.ledger.enter_outbox(id);
            world.recorder.meters.ledger.copy(id);
        }
        self.waiting.push_back(id);
    }

    /// Says whether the outbox now needs another look.
    pub fn confirm(&mut self, world: &mut World, number: u32) -> bool {
        match self.unconfirmed.remove(&number) {
            Some((id, Some(lands))) if lands > world.now => self.leaving.push_back((lands, id)),
            Some((id, _)) => leave(world, id),
            None => {}
        }
        while self.sent.pop_front_if(|sent| !self.unconfirmed.contains_key(&sent.1)).is_some() {}
        !self.leaving.is_empty()
    }

    /// Sends what is due, and returns when more will be. Turns count from `due`, which a real clock has run past.
    pub fn send(&mut self, world: &mut World, producer: usize, due: Time) -> Time {
        let (settings, now) = (&world.scenario.producers[producer], world.now);
        let (patience, gap) = (settings.resend, from_nanos(SECOND as f64 / settings.rate_limit));
        let overdue_at = |sent: Time| patience.map_or(NEVER, |patience| sent + patience);
        while let Some((_, id)) = self.leaving.pop_front_if(|leaving| leaving.0 <= now) {
            leave(world, id);
        }
        while let Some((_, number)) = self.sent.pop_front_if(|sent| overdue_at(sent.0) <= now) {
            if let Some(&(id, _)) = self.unconfirmed.get(&number) {
                world.recorder.meters.ledger.copy(id);
                self.waiting.push_back(id);
            }
        }
        while let turn = self.last_sent.map_or(due, |last| due.max(last + gap))
            && turn <= now
            && let Some(id) = self.waiting.pop_front()
        {
            if patience.is_some() {
                let number = world.recorder.message(id).number;
                let Some((_, lands)) = self.unconfirmed.get_mut(&number) else {
                    // Its confirm came while it waited to be sent again.
                    world.recorder.release(id);
                    continue;
                };
                let is_repeat = lands.replace(now + world.to_broker.delay).is_some();
                world.recorder.meters.producers[producer].resent += u64::from(is_repeat);
                self.sent.push_back((now, number));
            }
            self.last_sent = Some(turn);
            world.recorder.published(id);
            world.command(Command::Publish { producer: producer as u32, first: id, count: 1 });
        }
        world.recorder.meters.producers[producer].waiting = self.copies_waiting();
        let next_turn = self.last_sent.filter(|_| !self.waiting.is_empty()).map_or(NEVER, |last| last + gap);
        let next_resend = self.sent.front().map_or(NEVER, |sent| overdue_at(sent.0));
        next_turn.min(next_resend).min(self.leaving.front().map_or(NEVER, |leaving| leaving.0))
    }

    pub fn copies_waiting(&self) -> u64 {
        self.waiting.len() as u64
    }
}

fn leave(world: &mut World, id: MessageId) {
    world.recorder.meters.ledger.leave_outbox(id).for_each(|id| world.recorder.release(id));
}
