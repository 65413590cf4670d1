//! The results that one scenario has: each row of the catalogue, for each owner and part.

use super::catalogue::SECTIONS;
use super::meters::Meters;
use super::row::{At, Parts, Reading, ResultKind};
use crate::base::path::Path;
use crate::base::units::Unit;
use crate::scenario::Scenario;
use crate::scenario::lanes::Lanes;

pub struct Metric {
    pub path: Path,
    pub unit: Unit,
    pub kind: ResultKind,
    read: fn(&Meters, At) -> Reading,
    at: At,
}

impl Metric {
    pub fn read(&self, meters: &Meters) -> Reading {
        (self.read)(meters, self.at)
    }
}

pub fn metrics(scenario: &Scenario, lanes: &Lanes) -> Vec<Metric> {
    // Leaving a wait queue is a retry, not a death. Wait queues come last.
    let own_lanes = lanes.all.iter().take_while(|lane| scenario.queues[lane.queue].waits_for.is_none()).count();
    let mut metrics = Vec::new();
    let mut add = |prefix: &[&str], index: usize| {
        let section = SECTIONS.iter().find(|section| section.name == prefix[0]).expect("a section of that name");
        // Rows with the same parts are listed part by part.
        for rows in section.own_rows.chunk_by(|a, b| a.parts == b.parts) {
            let owner = if prefix == ["total"] && rows[0].parts == Parts::Deaths { own_lanes } else { index };
            for (part, name) in rows[0].parts.names(scenario, index).iter().enumerate() {
                for row in rows.iter().filter(|row| (row.applies)(scenario, index)) {
                    let Some(read) = row.read else { continue };
                    let read = if (row.counts)(scenario, index) { read } else { |_: &Meters, _| (0.0, 0.0) };
                    let path = Path::new(prefix).join(&row.name.replace('*', name));
                    metrics.push(Metric { path, unit: row.unit, kind: row.kind, read, at: At { owner, part } });
                }
            }
        }
    };
    add(&["total"], lanes.all.len());
    if scenario.follows_originals() {
        add(&["original"], 0);
    }
    scenario.producers.iter().enumerate().for_each(|(index, producer)| add(&["producer", &producer.name], index));
    let mut sums = lanes.all.len()..;
    for (index, queue) in scenario.queues.iter().enumerate() {
        if let Some(sum) = queue.shards_declared.and_then(|_| sums.next()) {
            add(&["queue", &queue.name], sum);
        }
        lanes.of(index).for_each(|lane| add(&["queue", &lanes.all[lane].name], lane));
    }
    scenario.consumers.iter().enumerate().for_each(|(index, consumer)| add(&["consumer", &consumer.name], index));
    scenario.services.iter().enumerate().for_each(|(index, service)| add(&["service", &service.name], index));
    metrics
}
