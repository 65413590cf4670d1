//! Crashes of instances, by an event or by a failure, and their return.

use super::fleet::{Instance, InstanceSlot, InstanceState};
use super::{Clients, Timer};
use crate::engine::world::RunContext;
use crate::scenario::timeline::Occurrence;
use crate::scenario::{Crash, Portion};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// An event has crashed instances of this consumer.
    Event(Occurrence, usize),
    /// A message has crashed the instance of this index.
    Poisoned(usize),
}

impl Clients {
    pub(super) fn crash(&mut self, ctx: &mut RunContext, occurrence: Occurrence, crash: Crash) {
        let places = &mut self.fleet.places[crash.consumer];
        let count = crash.instances.rounded_up(places.iter().filter(|place| place.instance.is_some()).count() as u64);
        let takes_all = crash.instances == Portion::ALL;
        // A crash of all also prolongs the absence of those that are already down.
        let is_hit = |place: &InstanceSlot| {
            place.instance.is_some() || takes_all && (place.crashes > 0 || place.ready_at.is_some())
        };
        let mut hit = Vec::from_iter((0..places.len()).filter(|&place| is_hit(&places[place])));
        // A zone takes its node together with the instances that use that node.
        if let Some(failure) = ctx.settings.events[occurrence.event].fail_node {
            hit.sort_by_key(|place| place % ctx.settings.broker.nodes != failure.node);
        }
        hit.truncate(count as usize);
        hit.iter().for_each(|&place| places[place].crashes += 1);
        let mut instances: Vec<usize> = hit.iter().filter_map(|&place| places[place].instance.take()).collect();
        if takes_all {
            let is_stopping = |instance: &Instance| {
                instance.consumer == crash.consumer
                    && (instance.state == InstanceState::Stopping || instance.is_draining)
            };
            instances
                .extend((0..self.fleet.instances.len()).filter(|&index| is_stopping(&self.fleet.instances[index])));
        }
        self.fleet.crashed += hit.len();
        self.fleet.outages.push((
            Outage::Event(occurrence, crash.consumer),
            hit.into_iter().map(|place| (crash.consumer, place)).collect(),
        ));
        self.close(ctx, &instances);
        self.refill(ctx, crash.consumer);
    }

    /// A failure takes its instance down, until the consumer's `reconnect` has passed.
    pub(super) fn crash_by_failure(&mut self, ctx: &mut RunContext, index: usize) {
        let Instance { consumer, place, state, is_draining, .. } = self.fleet.instances[index];
        ctx.recorder.disconnected(consumer);
        self.close(ctx, &[index]);
        if state == InstanceState::Running && !is_draining {
            let slot = &mut self.fleet.places[consumer][place];
            (slot.instance, slot.crashes) = (None, 1);
            self.fleet.instances[index].disconnected_at = ctx.now();
            self.fleet.crashed += 1;
            self.fleet.outages.push((Outage::Poisoned(index), vec![(consumer, place)]));
            self.timers.set(ctx.now() + ctx.settings.consumers[consumer].reconnect, Timer::Revive(index as u32));
            self.reconcile_instances(ctx, consumer);
        }
    }

    /// Kubernetes scales in by deleting the pods that are not ready. A running instance then takes such a pod's place.
    pub(super) fn remove_crashed_first(&mut self, ctx: &RunContext, consumer: usize) {
        let settings = &ctx.settings.consumers[consumer];
        if self.fleet.crashed == 0 || settings.keeps_its_place {
            return;
        }
        let shards = ctx.settings.lanes().of(settings.from[0]).len();
        let (wanted, places) =
            (self.wanted_instances(ctx, consumer) as usize * shards, &mut self.fleet.places[consumer]);
        for high in wanted..places.len() {
            let crashed = (high % shards..wanted).step_by(shards).find(|&low| places[low].crashes > 0);
            if let Some((instance, low)) = places[high].instance.zip(crashed) {
                places.swap(low, high);
                self.fleet.instances[instance].place = low;
            }
            places[high].crashes = 0;
        }
        for (_, hit) in &mut self.fleet.outages {
            self.fleet.crashed -= hit.extract_if(.., |hit| hit.0 == consumer && places[hit.1].crashes == 0).count();
        }
    }

    /// Returns the consumer that has places to fill again.
    pub(super) fn recover(&mut self, ended: Outage) -> Option<usize> {
        let position = self.fleet.outages.iter().position(|outage| outage.0 == ended)?;
        let (_, places) = self.fleet.outages.swap_remove(position);
        self.fleet.crashed -= places.len();
        places.iter().for_each(|&(consumer, place)| self.fleet.places[consumer][place].crashes -= 1);
        places.first().map(|hit| hit.0)
    }
}
