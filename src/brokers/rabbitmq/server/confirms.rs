//! Tells a producer's outbox when every queue that a publish reached has taken it.

use rustc_hash::FxHashMap;

use crate::engine::port::{MessageId, Notice};
use crate::engine::world::RunContext;

#[derive(Default)]
pub struct Confirms {
    /// For a publish that reached several queues, by producer and number: the forks that have yet to be taken.
    awaited: FxHashMap<(u16, u32), Vec<MessageId>>,
}

fn identity(ctx: &RunContext, id: MessageId) -> (u16, u32) {
    let message = ctx.recorder.message(id);
    (message.producer, message.number)
}

impl Confirms {
    /// A queue that refuses its fork leaves it on the list, so the message is confirmed only once a resend gets in.
    pub fn await_all(&mut self, ctx: &RunContext, forks: &[MessageId]) {
        match forks {
            [only] => self.awaited.remove(&identity(ctx, *only)),
            _ => self.awaited.insert(identity(ctx, forks[0]), forks.into()),
        };
    }

    pub fn accept(&mut self, ctx: &mut RunContext, id: MessageId) {
        let (producer, number) = identity(ctx, id);
        if let Some(forks) = self.awaited.get_mut(&(producer, number)) {
            forks.retain(|&fork| fork != id);
            if !forks.is_empty() {
                return;
            }
            self.awaited.remove(&(producer, number));
        }
        ctx.notify(Notice::Confirm { producer, number });
    }
}
