//! Decides whether a failed attempt is retried, and after how long.

use super::Purpose;
use super::fleet::Delivery;
use crate::base::random::Draw;
use crate::base::time::{LONGEST, Time, from_nanos};
use crate::scenario::{Jitter, Retry, Via};

pub struct Backoff {
    jitter: Purpose,
    /// Each message's last wait in nanoseconds, by id. Only decorrelated jitter fills it.
    last_waits: Vec<f64>,
}

impl Backoff {
    pub fn new(jitter: Purpose) -> Self {
        Self { jitter, last_waits: Vec::new() }
    }

    /// The wait before the next attempt, or `None` if attempts or budget have run out.
    pub fn decide(
        &mut self,
        retry: &Retry,
        delivery: &Delivery,
        tokens_spent: &mut f64,
        message: Draw,
        attempt: u32,
    ) -> Option<Time> {
        if let Some(budget) = retry.budget {
            // gRPC's rule: every failure costs a token, and retries stop at half the tokens.
            *tokens_spent = (*tokens_spent + 1.0).min(budget.tokens);
            if *tokens_spent >= budget.tokens / 2.0 - 1e-9 {
                return None;
            }
        }
        let in_process = matches!(retry.via, Via::Sleep | Via::Timer);
        let made = if in_process { delivery.tries } else { u32::from(delivery.envelope.retries) + 1 };
        if u64::from(made) >= retry.attempts {
            return None;
        }
        let (plain, uniform) = (retry.plain_wait(made), self.jitter.draw(message, attempt).uniform());
        Some(from_nanos(match retry.jitter {
            Jitter::None => plain,
            Jitter::Full => plain * uniform,
            Jitter::Equal => plain * (1.0 + uniform) / 2.0,
            Jitter::Proportional(share) => plain * (1.0 + share * (2.0 * uniform - 1.0)),
            Jitter::Decorrelated => {
                let (id, base) = (delivery.envelope.message as usize, retry.base as f64);
                self.last_waits.resize(self.last_waits.len().max(id + 1), 0.0);
                let last = if made == 1 { base } else { self.last_waits[id] };
                self.last_waits[id] = (base + (3.0 * last - base) * uniform).min(retry.cap.min(LONGEST) as f64);
                self.last_waits[id]
            }
        }))
    }
}
