//! What a producer holds back for its rate limit, and what it keeps until the broker confirms it.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::base::time::{NEVER, SECOND, Time, from_nanos};
use crate::engine::port::{Command, MessageId};
use crate::engine::world::RunContext;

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
    pub fn add(&mut self, ctx: &mut RunContext, producer: usize, id: MessageId) {
        if ctx.settings.producers[producer].resend.is_some() {
            self.unconfirmed.insert(ctx.recorder.message(id).number, (id, None));
            ctx.recorder.entered_outbox(id);
        }
        self.waiting.push_back(id);
    }

    /// Says whether the outbox now needs another look.
    pub fn confirm(&mut self, ctx: &mut RunContext, number: u32) -> bool {
        match self.unconfirmed.remove(&number) {
            Some((id, Some(lands))) if lands > ctx.now() => self.leaving.push_back((lands, id)),
            Some((id, _)) => ctx.recorder.left_outbox(id),
            None => {}
        }
        while self.sent.pop_front_if(|sent| !self.unconfirmed.contains_key(&sent.1)).is_some() {}
        !self.leaving.is_empty()
    }

    /// Sends what is due, and returns when more will be. Turns count from `due`, which a real clock has run past.
    pub fn send(&mut self, ctx: &mut RunContext, producer: usize, due: Time) -> Time {
        let (settings, now) = (&ctx.settings.producers[producer], ctx.now());
        let (patience, gap) = (settings.resend, from_nanos(SECOND as f64 / settings.rate_limit));
        let overdue_at = |sent: Time| patience.map_or(NEVER, |patience| sent + patience);
        while let Some((_, id)) = self.leaving.pop_front_if(|leaving| leaving.0 <= now) {
            ctx.recorder.left_outbox(id);
        }
        while let Some((_, number)) = self.sent.pop_front_if(|sent| overdue_at(sent.0) <= now) {
            if let Some(&(id, _)) = self.unconfirmed.get(&number) {
                ctx.recorder.copy(id);
                self.waiting.push_back(id);
            }
        }
        while let turn = self.last_sent.map_or(due, |last| due.max(last + gap))
            && turn <= now
            && let Some(id) = self.waiting.pop_front()
        {
            let number = ctx.recorder.message(id).number;
            if patience.is_some() && !self.unconfirmed.contains_key(&number) {
                // Its confirm came while it waited to be sent again.
                ctx.recorder.release(id);
                continue;
            }
            self.last_sent = Some(turn);
            ctx.recorder.published(id);
            ctx.command(Command::Publish { producer: producer as u32, first: id, count: 1 });
            if let Some((_, lands)) = self.unconfirmed.get_mut(&number) {
                if lands.replace(ctx.command_arrival()).is_some() {
                    ctx.recorder.resent(producer);
                }
                self.sent.push_back((now, number));
            }
        }
        ctx.recorder.rate_limited(producer, self.copies_waiting());
        let next_turn = self.last_sent.filter(|_| !self.waiting.is_empty()).map_or(NEVER, |last| last + gap);
        let next_resend = self.sent.front().map_or(NEVER, |sent| overdue_at(sent.0));
        next_turn.min(next_resend).min(self.leaving.front().map_or(NEVER, |leaving| leaving.0))
    }

    pub fn copies_waiting(&self) -> u64 {
        self.waiting.len() as u64
    }
}
