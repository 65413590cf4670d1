//! Fetches, and the polls that use them up.
//!
//! A member has one fetch under way at a time. It sends the next as a poll returns, and that waits at the broker for a
//! record. So after a seek on a quiet topic, the member has to wait until that fetch gives up.

use std::collections::VecDeque;

use super::{Kafka, Timer};
use crate::base::time::Time;
use crate::brokers::kafka::settings::{RECORD_OVERHEAD, Version};
use crate::brokers::log::Fetched;
use crate::engine::metrics::ThreadState;
use crate::engine::world::RunContext;

/// The default `fetch.max.bytes`.
const FETCH_BYTES_MAX: u64 = 50 << 20;

#[derive(Default)]
pub struct FetchSession {
    /// What fetches have returned, and no poll has taken yet.
    runs: VecDeque<Run>,
    /// When the fetch that is under way was sent.
    sent: Option<Time>,
    /// Where that fetch starts in each of its partitions.
    wanted: Vec<Place>,
    /// Whether the member is inside a poll, and so repeats a fetch that ends empty.
    is_polling: bool,
    /// How many runs there have been, so that each fetch can start at another partition.
    turn: usize,
    /// The time for which the last `MayPoll` timer was set.
    wakes: Time,
    answer_set: bool,
}

#[derive(Clone, Copy)]
struct Place {
    partition: usize,
    epoch: u32,
    offset: u64,
}

/// Consecutive records of one partition.
struct Run {
    next: Place,
    end: u64,
    arrives: Time,
}

impl Kafka {
    fn is_current(&self, member: usize, place: Place) -> bool {
        let partition = &self.log.partitions[place.partition];
        (partition.epoch, partition.position, self.claims[place.partition].owner)
            == (place.epoch, place.offset, Some(member))
    }

    pub(super) fn poll(&mut self, ctx: &mut RunContext, member: usize, most: usize, records: &mut VecDeque<Fetched>) {
        let (now, wait) = (ctx.now(), self.settings_of(ctx, member).fetch_max_wait);
        let session = &mut self.members[member].session;
        if session.is_polling {
            session.sent = session.sent.map(|sent| now - (now - sent) % wait);
        }
        self.answer(ctx, member, now);
        self.collect(ctx, member, most, records);
        self.send_fetch(ctx, member);
        if records.is_empty() {
            self.collect(ctx, member, most, records);
            self.send_fetch(ctx, member);
        }
        let state = &self.members[member];
        let is_useful = || {
            state.session.wanted.len() == state.partitions.len()
                && state.session.wanted.iter().all(|&place| self.is_current(member, place))
        };
        // A fetch for the right offsets needs no timer, because a new record wakes the member.
        let wakes = match (state.session.runs.front(), state.session.sent) {
            _ if !records.is_empty() || most == 0 => None,
            (Some(run), _) => Some(run.arrives).filter(|&arrives| arrives > now),
            (None, sent) => sent.filter(|_| !is_useful()).map(|sent| sent + wait),
        };
        // A wait that follows a rebalance is no fault of a seek.
        let has_kept = |place: &Place| self.log.partitions[place.partition].epoch == place.epoch;
        let follows_seek =
            || state.session.wanted.len() == state.partitions.len() && state.session.wanted.iter().all(has_kept);
        if wakes.is_some() && follows_seek() {
            ctx.recorder.subscriber_waits(state.subscription, ThreadState::Committing, true);
        }
        let state = &mut self.members[member];
        state.session.is_polling = records.is_empty() && most > 0 && wakes.is_none();
        if let Some(wakes) = wakes.filter(|&wakes| std::mem::replace(&mut state.session.wakes, wakes) != wakes) {
            self.timers.set_ranked(wakes, ctx.new_rank(), Timer::MayPoll(member as u32));
        }
    }

    /// A run is used up before the next is begun, over however many polls.
    fn collect(&mut self, ctx: &mut RunContext, member: usize, most: usize, records: &mut VecDeque<Fetched>) {
        while let Some(&Run { next, end, arrives }) = self.members[member].session.runs.front() {
            if self.is_current(member, next) {
                if arrives > ctx.now() || records.len() == most {
                    return;
                }
                let (partition, room) = (&mut self.log.partitions[next.partition], most - records.len());
                records.extend(
                    std::iter::from_fn(|| partition.fetch(ctx, next.partition))
                        .take(room.min((end - next.offset) as usize)),
                );
                if records.len() == most && partition.position < end {
                    return self.members[member].session.runs[0].next.offset = partition.position;
                }
            }
            self.members[member].session.runs.pop_front();
        }
    }

    fn send_fetch(&mut self, ctx: &RunContext, member: usize) {
        let state = &mut self.members[member];
        let session = &mut state.session;
        // From 4.0 on, the client asks a broker for nothing while it has records from it.
        let must_wait = !session.runs.is_empty() && ctx.settings.broker.own.or_default::<Version>() > Version::V3_9;
        if session.sent.is_some() || must_wait || state.partitions.is_empty() {
            return;
        }
        let mut buffered = Vec::from_iter(session.runs.iter().map(|run| run.next.partition));
        buffered.sort_unstable();
        let (before, from) = state.partitions.split_at(session.turn % state.partitions.len());
        let partitions = from.iter().chain(before).filter(|partition| buffered.binary_search(partition).is_err());
        session.wanted.clear();
        session.wanted.extend(partitions.map(|&index| {
            let partition = &self.log.partitions[index];
            Place { partition: index, epoch: partition.epoch, offset: partition.position }
        }));
        session.sent = (!session.wanted.is_empty()).then_some(ctx.now());
        self.answer(ctx, member, ctx.now() + ctx.settings.broker.rtt);
    }

    /// Ends the fetch that is under way, if it has run out of time or any of its partitions has records for it.
    fn answer(&mut self, ctx: &RunContext, member: usize, arrives: Time) {
        let settings = self.settings_of(ctx, member);
        let session = &mut self.members[member].session;
        session.sent.take_if(|sent| ctx.now() - *sent >= settings.fetch_max_wait);
        let (mut left, before) = (FETCH_BYTES_MAX, session.runs.len());
        for &next in session
            .wanted
            .iter()
            .take_while(|_| session.sent.is_some())
            .filter(|next| self.log.can_fetch(ctx, next.partition))
        {
            let (limit, mut bytes, mut end) = (settings.max_partition_fetch_bytes.min(left), 0, next.offset);
            for size in self.log.partitions[next.partition].sizes_from(ctx, next.offset) {
                // The first record comes however large it is.
                if bytes + size + RECORD_OVERHEAD > limit && (bytes > 0 || left < FETCH_BYTES_MAX) {
                    break;
                }
                (bytes, end) = (bytes + size + RECORD_OVERHEAD, end + 1);
            }
            left = left.saturating_sub(bytes);
            session.runs.extend((end > next.offset).then_some(Run { next, end, arrives }));
        }
        session.turn += session.runs.len() - before;
        session.sent.take_if(|_| session.runs.len() > before);
    }

    /// A busy member's fetch takes what lands in this instant, and nothing later.
    pub(super) fn plan_answers(&mut self, ctx: &mut RunContext) {
        for member in self.log.grown().iter().filter_map(|&partition| self.claims[partition].owner) {
            let session = &mut self.members[member].session;
            if session.sent.is_some() && !session.is_polling && !std::mem::replace(&mut session.answer_set, true) {
                self.timers.set_ranked(ctx.now(), ctx.new_rank(), Timer::Answer(member as u32));
            }
        }
    }

    pub(super) fn answer_busy_member(&mut self, ctx: &RunContext, member: usize) {
        self.members[member].session.answer_set = false;
        self.answer(ctx, member, ctx.now());
    }
}
