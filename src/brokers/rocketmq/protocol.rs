//! All that RocketMQ's client may ask of a broker.

use crate::base::time::Time;
use crate::brokers::log::{Fetched, LogProtocol};

pub trait RocketMqProtocol: LogProtocol {
    fn register(&mut self, consumer: usize, instance: u32, member: usize);
    fn unregister(&mut self, consumer: usize, member: usize);
    /// In the order of their ids.
    fn members(&self, consumer: usize) -> Vec<usize>;
    /// The one queue of `%RETRY%NAME`, once for each topic that the group reads.
    fn retry_queues(&self, consumer: usize) -> &[usize];
    /// Hands a copy back, to come out of the group's retry topic at `due`.
    fn send_back(&mut self, consumer: usize, fetched: Fetched, due: Time);
    /// An orderly client has crashed with the lock on a queue, which it last renewed at `renewed`.
    fn abandon_lock(&mut self, queue: usize, renewed: Time);
    fn is_locked(&self, queue: usize, now: Time) -> bool;
}
