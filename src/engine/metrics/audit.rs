//! Recounts messages and threads from the containers that hold them, and checks the counters against the recount.

use std::collections::BTreeSet;

use super::Recorder;
use super::ledger::{Fate, Message};
use super::originals::OriginalFate;
use super::places::MessagePlace;
use super::threads::{STATES, ThreadState};
use crate::engine::port::MessageId;
use crate::scenario::lanes::Lanes;
use crate::scenario::{Scenario, routing};

const NOWHERE: u16 = u16::MAX;

/// Every copy of every message at the end of a run.
pub struct Census {
    copies: u64,
    /// (ready, unacked) for each lane.
    depths: Vec<(u64, u64)>,
    /// For each message, the queue of one of its copies.
    whereabouts: Vec<u16>,
    queue_of_lane: Vec<u16>,
    /// The consumers that a message in each queue is waiting for.
    behind_queue: Vec<Vec<u16>>,
    /// The same for a message of each producer that has reached no queue yet.
    behind_producer: Vec<Vec<u16>>,
    /// For each consumer, its threads in each state.
    threads: Vec<[u64; STATES]>,
}

impl Census {
    pub fn new(scenario: &Scenario, lanes: &Lanes, recorder: &Recorder) -> Self {
        let behind_queue = consumers_behind_queues(scenario);
        let behind_producer = scenario.producers.iter().map(|producer| {
            let queues = routing::reachable(scenario, producer.to, &producer.routing_key, &producer.headers);
            Vec::from_iter(queues.into_iter().flat_map(|queue| behind_queue[queue].clone()).collect::<BTreeSet<_>>())
        });
        Self {
            copies: 0,
            threads: vec![[0; STATES]; scenario.consumers.len()],
            depths: vec![(0, 0); lanes.all.len()],
            whereabouts: vec![NOWHERE; recorder.meters.ledger.id_limit()],
            queue_of_lane: lanes.all.iter().map(|lane| lane.queue as u16).collect(),
            behind_producer: behind_producer.collect(),
            behind_queue,
        }
    }

    pub fn ready(&mut self, id: MessageId, lane: usize) {
        self.depths[lane].0 += 1;
        self.near(id, lane);
    }

    pub fn unacked(&mut self, id: MessageId, lane: usize) {
        self.depths[lane].1 += 1;
        self.near(id, lane);
    }

    /// A copy that is on its way to `lane`, or has been delivered from it.
    pub fn near(&mut self, id: MessageId, lane: usize) {
        self.copies += 1;
        self.whereabouts[id as usize] = self.queue_of_lane[lane];
    }

    /// The depth of a lane on a real broker, whose copies are counted apart from it.
    /// Only a poll says what is ready, so there is no second count of that.
    pub fn polled_depth(&mut self, recorder: &Recorder, lane: usize, unacked: u64) {
        self.depths[lane] = (recorder.meters.queues[lane].ready, unacked);
    }

    /// Copies that have not been routed yet.
    pub fn in_transit(&mut self, copies: u64) {
        self.copies += copies;
    }

    pub fn threads(&mut self, consumer: usize, state: ThreadState, threads: u64) {
        self.threads[consumer][state as usize] += threads;
    }

    /// Only the recorder knows what brokers have said of an instance: why it stands still, and what it has borrowed.
    pub fn free_threads(&mut self, recorder: &Recorder, instance: usize, own: u32, busy: u32) {
        let known = recorder.instances[instance];
        let free = (own + u32::from(known.borrowed)).saturating_sub(busy);
        self.threads(known.consumer.into(), known.reason(), free.into());
    }

    /// The queue that has a copy of a message, if any has.
    pub(super) fn queue_of(&self, id: MessageId) -> Option<usize> {
        Some(self.whereabouts[id as usize]).filter(|&queue| queue != NOWHERE).map(usize::from)
    }

    /// The consumers that an unfinished message is waiting for.
    pub(super) fn awaiting(&self, id: MessageId, message: &Message) -> &[u16] {
        match self.whereabouts[id as usize] {
            NOWHERE => &self.behind_producer[usize::from(message.producer)],
            queue => &self.behind_queue[usize::from(queue)],
        }
    }

    /// Describes the first account that does not balance.
    pub fn audit(&self, recorder: &Recorder, lanes: &Lanes) -> Result<(), String> {
        let equal = |what: &str, counted: u64, recounted: u64| match counted == recounted {
            true => Ok(()),
            false => Err(format!("{what}: counted {counted}, but found {recounted}")),
        };
        let ledger = &recorder.meters.ledger;
        let with_fate = |fate| ledger.messages().filter(|(_, message)| message.fate() == fate).count() as u64;
        let fates = &ledger.fates;
        equal(
            "copies of messages",
            ledger.messages().map(|(_, message)| message.copies()).sum(),
            self.copies + ledger.copies_in_outboxes(),
        )?;
        equal("unfinished messages", fates.unfinished, with_fate(Fate::Unfinished))?;
        let mut places = [0; MessagePlace::ALL.len()];
        let unfinished = ledger.messages().filter(|(_, message)| message.fate() == Fate::Unfinished);
        unfinished.for_each(|(_, message)| places[message.place() as usize] += 1);
        for place in MessagePlace::ALL {
            equal(&format!("messages in the place {place:?}"), ledger.time.level(place), places[place as usize])?;
        }
        equal("messages in all places", fates.unfinished, places.iter().sum())?;
        if let Some(originals) = &ledger.originals {
            equal("unfinished originals", originals.count(OriginalFate::Unfinished), originals.recount_unfinished())?;
        }
        equal("parked messages", fates.parked, with_fate(Fate::Parked))?;
        equal("messages", ledger.total, fates.succeeded + fates.parked + fates.lost() + fates.unfinished)?;
        for ((lane, meter), &(ready, unacked)) in lanes.all.iter().zip(&recorder.meters.queues).zip(&self.depths) {
            equal(&format!("ready in {}", lane.name), meter.ready, ready)?;
            equal(&format!("unacked in {}", lane.name), meter.unacked, unacked)?;
            let gone = meter.acked + meter.dead.iter().sum::<u64>() + meter.removed;
            equal(&format!("entered {}", lane.name), meter.entered, gone + ready + unacked)?;
        }

        for (index, (meter, recounted)) in recorder.meters.consumers.iter().zip(&self.threads).enumerate() {
            for state in ThreadState::ALL {
                let what = format!("threads of consumer {index} in the state {state:?}");
                equal(&what, meter.time.level(state), recounted[state as usize])?;
            }
        }
        Ok(())
    }
}

/// A queue's own consumers or, if it has none, those that its dead letters reach.
fn consumers_behind_queues(scenario: &Scenario) -> Vec<Vec<u16>> {
    let mut own = vec![Vec::new(); scenario.queues.len()];
    for (index, consumer) in scenario.consumers.iter().enumerate() {
        consumer.from.iter().for_each(|&queue| own[queue].push(index as u16));
    }
    let links = routing::dead_letter_links(scenario);
    let behind = |queue| {
        let (mut seen, mut pending) = (BTreeSet::from([queue]), vec![queue]);
        while let Some(source) = pending.pop() {
            let targets =
                links.range((source, 0)..(source + 1, 0)).map(|link| link.1).filter(|_| own[source].is_empty());
            pending.extend(targets.filter(|&target| seen.insert(target)));
        }
        Vec::from_iter(seen.into_iter().flat_map(|queue: usize| own[queue].clone()).collect::<BTreeSet<_>>())
    };
    (0..own.len()).map(behind).collect()
}
