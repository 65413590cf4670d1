//! Joins the poll loop to a real Kafka, for the wall-clock driver.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::mirror::Mirror;
use super::session::{Names, PATIENCE};
use super::{KafkaSession, Observation};
use crate::base::time::Time;
use crate::brokers::kafka::client::KafkaClient;
use crate::engine::broker::ClientLibrary;
use crate::engine::client::Backlog;
use crate::engine::live::{Incident, Reporter, Transport};
use crate::engine::metrics::Census;
use crate::engine::port::Command;
use crate::engine::world::RunContext;
use crate::scenario::timeline::DueEvents;

/// How long the first members get to form their groups.
const FORMING_MAX: Duration = Duration::from_secs(60);
const LOOK: Duration = Duration::from_millis(20);

pub struct KafkaTransport<'a> {
    session: &'a KafkaSession,
    client: KafkaClient,
    broker: Mirror<'a>,
    reporter: Reporter<Observation>,
    /// For each consumer, how many topics and partitions it reads.
    sizes: Vec<(isize, isize)>,
}

impl<'a> KafkaTransport<'a> {
    pub fn connect(
        ctx: &RunContext,
        session: &'a KafkaSession,
        names: &'a Names,
        reporter: Reporter<Observation>,
    ) -> Result<Self, String> {
        let broker = Mirror::connect(ctx, session, names, reporter.clone())?;
        let size = |consumer| {
            broker.log.node.read_by(ctx, consumer).fold((0, 0), |sum, topic| (sum.0 + 1, sum.1 + topic.len() as isize))
        };
        let sizes = (0..ctx.settings.consumers.len()).map(size).collect();
        Ok(Self { session, client: KafkaClient::default(), broker, reporter, sizes })
    }

    /// Whether every group has dealt out all its partitions, as evenly as it ever will.
    fn groups_have_formed(&self) -> bool {
        self.broker.groups.iter().zip(&self.sizes).all(|(members, &(topics, partitions))| {
            let counts = || members.iter().map(|&index| self.broker.members[index].standing.partitions.load(Relaxed));
            counts().min().zip(counts().max()).is_none_or(|(least, most)| {
                // Under `uniform`, a member with nothing to read is never told so.
                counts().map(|count| count.max(0)).sum::<isize>() == partitions && most - least.max(0) <= topics
            })
        })
    }
}

impl Transport for KafkaTransport<'_> {
    type Observation = Observation;
    const BACKLOG: Backlog = Backlog::Lag;

    fn handle_command(&mut self, ctx: &mut RunContext, command: Command) {
        self.client.take_command(ctx, &mut self.broker, command);
        self.broker.flush();
    }

    fn start(&mut self) {
        let deadline = Instant::now() + FORMING_MAX;
        let has_failed = || self.broker.members.iter().any(|member| member.standing.has_failed.load(Relaxed));
        while !self.groups_have_formed() && !has_failed() && !self.session.interrupted.load(Relaxed) {
            if Instant::now() > deadline {
                self.reporter.report(Incident::Fatal("the consumer groups did not form within a minute".into()));
                break;
            }
            std::thread::sleep(LOOK);
        }
        // A new owner has yet to look up its offsets, and a new producer its id.
        std::thread::sleep(Duration::from_millis(700));
        self.broker.has_started.store(true, Relaxed);
    }

    fn next_due(&self) -> Time {
        self.client.next_due()
    }

    fn fire(&mut self, ctx: &mut RunContext) {
        self.client.fire_timer(ctx, &mut self.broker);
        self.broker.flush();
    }

    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        self.client.follow_events(ctx, &mut self.broker, events);
    }

    fn handle_observation(&mut self, ctx: &mut RunContext, observation: Observation) -> Option<Incident> {
        let incident = self.broker.record(ctx, observation);
        self.client.listen(ctx, &mut self.broker);
        incident
    }

    /// A member that cannot reach the broker to leave is not waited for.
    fn stop(&mut self) {
        self.broker.senders.clear();
        self.broker.members.iter_mut().for_each(|member| member.requests = None);
        let deadline = Instant::now() + PATIENCE;
        for thread in self.broker.members.iter_mut().filter_map(|member| member.thread.take()) {
            while !thread.is_finished() && Instant::now() < deadline {
                std::thread::sleep(LOOK);
            }
        }
    }

    fn census(&self, _: &RunContext, census: &mut Census) {
        self.broker.log.node.census(census);
        self.client.census(census);
        census.in_transit(self.broker.unwritten.len() as u64);
    }
}
