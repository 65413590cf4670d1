//! All that a client library may ask of a log, and how a simulated node answers.

use super::{Append, Fetched, Log, Partition};
use crate::base::time::Time;
use crate::engine::broker::Connection;
use crate::engine::metrics::Worker;
use crate::engine::metrics::ledger::Loss;
use crate::engine::world::RunContext;

pub trait LogProtocol {
    fn round_trip(&self) -> Time;
    fn is_up(&self) -> bool;
    /// Those of all groups and topics, which are numbered together.
    fn partition_count(&self) -> usize;
    /// The partitions that a group reads, topic by topic, without its retry topics.
    fn partitions_of(&self, ctx: &RunContext, consumer: usize) -> Vec<Vec<usize>>;
    fn describe(&self, partition: usize) -> PartitionInfo;
    /// The first offset that was appended at `time` or later.
    fn offset_at(&self, partition: usize, time: Time) -> u64;
    /// Sends `count` messages with consecutive ids.
    fn produce(&mut self, ctx: &RunContext, first: Append, count: u32);
    /// Sends a message that is not to be read before `due`.
    fn produce_at(&mut self, due: Time, append: Append);
    /// A partition whose waiting fetch would now be answered.
    fn next_readable(&mut self) -> Option<usize>;
    /// The record at the position, which moves on.
    fn fetch(&mut self, ctx: &mut RunContext, partition: usize) -> Option<Fetched>;
    fn commit(&mut self, ctx: &mut RunContext, partition: usize, offset: u64);
    fn seek(&mut self, ctx: &mut RunContext, partition: usize, seek: Seek);
    /// For the ledger: the group will not come back to what it has committed.
    fn trim(&mut self, ctx: &mut RunContext, partition: usize);
    /// For the ledger: a handler gets a record.
    fn hand_over(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker);
    /// For the ledger: a handler has not finished with a record.
    fn take_back(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker);
}

/// A partition's offsets, for the group that reads it.
#[derive(Clone, Copy, Debug)]
pub struct PartitionInfo {
    pub lane: usize,
    pub consumer: Option<usize>,
    /// `None` for a retry topic.
    pub number: Option<usize>,
    /// Changes whenever the results of its reader so far stop counting.
    pub epoch: u32,
    pub start: u64,
    pub committed: u64,
    /// The next offset to fetch.
    pub position: u64,
    pub end: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Seek {
    /// To this offset, if it is behind the position.
    Back(u64),
    /// To this offset, which is also committed, in a new epoch.
    Restart(u64),
    /// The same, because the record at the position has been deleted.
    Reset(u64),
    /// To the first record that still exists, if the position is before it.
    PastDeleted,
}

/// A simulated node that keeps a log.
pub trait LogNode {
    fn log(&self) -> &Log;
    fn log_mut(&mut self) -> &mut Log;
}

impl LogNode for Log {
    fn log(&self) -> &Log {
        self
    }

    fn log_mut(&mut self) -> &mut Log {
        self
    }
}

impl<N: LogNode> LogProtocol for Connection<N> {
    fn round_trip(&self) -> Time {
        Connection::round_trip(self)
    }

    fn is_up(&self) -> bool {
        self.node.log().restarts == 0
    }

    fn partition_count(&self) -> usize {
        self.node.log().partitions.len()
    }

    fn partitions_of(&self, ctx: &RunContext, consumer: usize) -> Vec<Vec<usize>> {
        self.node.log().read_by(ctx, consumer).map(Vec::from).collect()
    }

    fn describe(&self, partition: usize) -> PartitionInfo {
        let partition @ &Partition { lane, consumer, number, epoch, position, committed, .. } =
            &self.node.log().partitions[partition];
        PartitionInfo {
            lane,
            consumer,
            number,
            epoch,
            position,
            committed,
            start: partition.start(),
            end: partition.end(),
        }
    }

    fn offset_at(&self, partition: usize, time: Time) -> u64 {
        self.node.log().partitions[partition].offset_at(time)
    }

    fn produce(&mut self, ctx: &RunContext, first: Append, count: u32) {
        let round_trip = Connection::round_trip(self);
        self.node.log_mut().produce(ctx, round_trip, first, count);
    }

    fn produce_at(&mut self, due: Time, append: Append) {
        self.node.log_mut().send_at(due, append);
    }

    fn next_readable(&mut self) -> Option<usize> {
        self.node.log_mut().grown.pop()
    }

    fn fetch(&mut self, ctx: &mut RunContext, partition: usize) -> Option<Fetched> {
        self.node.log_mut().partitions[partition].fetch(ctx, partition)
    }

    fn commit(&mut self, ctx: &mut RunContext, partition: usize, offset: u64) {
        self.node.log_mut().partitions[partition].commit(ctx, offset);
    }

    fn seek(&mut self, ctx: &mut RunContext, partition: usize, seek: Seek) {
        let partition = &mut self.node.log_mut().partitions[partition];
        match seek {
            Seek::Back(offset) => partition.seek_back(ctx, offset),
            Seek::Restart(offset) => partition.restart_at(ctx, offset, Loss::Skipped),
            Seek::Reset(offset) => partition.restart_at(ctx, offset, partition.deleted_by),
            Seek::PastDeleted => partition.position = partition.position.max(partition.start()),
        }
    }

    fn trim(&mut self, ctx: &mut RunContext, partition: usize) {
        self.node.log_mut().partitions[partition].trim(ctx);
    }

    fn hand_over(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker) {
        self.node.log_mut().partitions[fetched.partition].hand_over(ctx, fetched, worker);
    }

    fn take_back(&mut self, ctx: &mut RunContext, fetched: Fetched, worker: Worker) {
        self.node.log_mut().partitions[fetched.partition].take_back(ctx, fetched, worker);
    }
}
