//! What a producer sends, and when.

use super::{Headers, Own, Payload, Place};
use crate::base::random::TimeTaken;
use crate::base::time::Time;

#[derive(Clone, Debug)]
pub struct Producer {
    pub name: String,
    pub to: Place,
    pub routing_key: String,
    /// Infinite when all of `count` is sent at `start`. With a `trace`, the mean from `start` to its stop or the end.
    /// It is 0 with `callers`, whose load follows the system.
    pub rate: f64,
    pub callers: Option<Callers>,
    /// The node that it connects to first, if it does not take its turn.
    pub node: Option<usize>,
    pub trace: Option<crate::recorded::Trace>,
    pub poisson: bool,
    pub burst: u64,
    pub start: Time,
    pub stop: Time,
    pub count: u64,
    pub poison: f64,
    pub cost: f64,
    pub keys: Option<Keys>,
    pub size: u64,
    pub payload: Payload,
    pub ttl: Time,
    pub delay: Time,
    pub priority: Option<u8>,
    pub headers: Headers,
    pub persistent: bool,
    pub confirm: bool,
    pub mandatory: bool,
    /// How long its outbox waits for a confirm, if it has one.
    pub resend: Option<Time>,
    pub rate_limit: f64,
    pub own: Own,
}

/// A closed loop: each client sends a message, and waits for its outcome.
#[derive(Clone, Debug)]
pub struct Callers {
    pub clients: u64,
    pub think: TimeTaken,
    pub timeout: Time,
    /// All tries at one call, the first included.
    pub attempts: u64,
    pub backoff: TimeTaken,
}

#[derive(Clone, Copy, Debug)]
pub struct Keys {
    pub count: u32,
    /// The exponent of a Zipf distribution; 0 is uniform.
    pub zipf: f64,
}
