//! One run on a broker: subscribing, driving the load, draining what is left, and reading the results.

use std::time::Duration;

use tokio::time::timeout;

use super::amqp::endpoint::{Attempt, Link};
use super::amqp::topology::Names;
use super::amqp::{News, Reporter, observer};
use super::bridge::Bridge;
use super::driver::{Driver, Log};
use super::{LiveRun, Session, support};
use crate::analysis::findings;
use crate::base::failure::Failure;
use crate::engine::client::{Backlog, Clients};
use crate::engine::metrics::{Census, Sampler, Trace};
use crate::engine::world::World;
use crate::results::Measured;
use crate::scenario::Scenario;
use crate::scenario::lanes::Lanes;

use crate::study::Progress;

/// How long the closing drain may take, and how long once the run has been cut short.
const DRAIN_MAX: Duration = Duration::from_secs(600);
const HURRIED_DRAIN_MAX: Duration = Duration::from_secs(3);
const SUBSCRIBING_MAX: Duration = Duration::from_secs(300);

impl Session {
    pub(super) fn run_once(
        &self,
        scenario: &Scenario,
        trace: Option<Trace>,
        drains: bool,
        progress: Progress,
    ) -> Result<LiveRun<Measured>, Failure> {
        let sampler = Sampler::new(scenario, &Lanes::new(scenario))?;
        self.with_topology(scenario, |names, reporter, news| {
            let mut world = World::new(scenario);
            world.ctx.recorder.trace_to(trace);
            let mut link = Link::new(&self.endpoint, reporter);
            let channel = self.runtime.block_on(link.channel())?;
            let bridge = Bridge::new(&world.ctx, names, &self.runtime, &self.endpoint, reporter.clone())?;
            let clients = Clients::new(&mut world.ctx, Backlog::Depth);
            let mut driver = Driver { world, clients, bridge, sampler, news, log: Log::default() };
            driver.exchange();
            let mut interruptions = self.interruptions.clone();
            self.runtime.block_on(async {
                tokio::select! {
                    _ = timeout(SUBSCRIBING_MAX, driver.bridge.flush()) => {}
                    _ = interruptions.wait_for(|count| *count > 0) => {}
                }
            });

            let observer = self.runtime.spawn(observer::observe(link, channel, names.clone(), reporter.clone()));
            let herald = reporter.clone();
            let herald = self.runtime.spawn(async move {
                if interruptions.wait_for(|count| *count > 0).await.is_ok() {
                    herald.tell(News::Interrupted);
                }
            });
            driver.run(progress);
            driver.bridge.stop();
            if drains {
                self.account_for_the_rest(&mut driver, names, reporter);
            }
            observer.abort();
            herald.abort();
            finish(driver, scenario)
        })
    }

    fn account_for_the_rest(&self, driver: &mut Driver, names: &Names, reporter: &Reporter) {
        let patience = if driver.log.cut_short.is_some() { HURRIED_DRAIN_MAX } else { DRAIN_MAX };
        let (mut link, mut interruptions) = (Link::new(&self.endpoint, reporter), self.interruptions.clone());
        interruptions.mark_unchanged();
        let drained = self.runtime.block_on(async {
            let _ = timeout(HURRIED_DRAIN_MAX, driver.bridge.flush()).await;
            let drained = tokio::select! {
                drained = async { observer::drain(&link.channel().await?, names, reporter).await } => drained,
                () = tokio::time::sleep(patience) => Err("that took too long".into()),
                _ = interruptions.changed() => Err("that was interrupted".into()),
            };
            link.close().await;
            drained
        });
        for news in driver.news.try_iter().flat_map(|(_, batch)| batch) {
            driver.bridge.hear_late(&mut driver.world.ctx, news);
        }
        match drained {
            Ok(()) => driver.bridge.books.reconcile(&mut driver.world.ctx),
            Err(error) => drop(driver.log.notes.insert(format!(
                "The queues could not be drained to check what was left ({error}), so messages that vanished count as unfinished."
            ))),
        }
    }
}

fn finish(driver: Driver, scenario: &Scenario) -> Attempt<LiveRun<Measured>> {
    let Driver { mut world, bridge, mut sampler, mut log, .. } = driver;
    let end = if log.cut_short.is_some() { scenario.duration.min(world.ctx.now() + 1) } else { scenario.duration };
    let scenario = Scenario { duration: end, ..scenario.clone() };
    world.set_clock(end);
    bridge.total_up(&mut world.ctx);
    sampler.end_now(&mut world.ctx.recorder);
    world.ctx.recorder.finish_trace().map_err(|error| format!("cannot write the trace: {error}"))?;
    let census = Census::new(&scenario, world.ctx.settings.lanes(), &world.ctx.recorder);
    let mut measured = sampler.finish(&scenario, world.ctx.recorder, &census, findings::findings);
    measured
        .results
        .0
        .iter_mut()
        .filter(|(path, _)| support::is_unavailable(path))
        .for_each(|(_, figure)| figure.value = f64::NAN);
    measured
        .series
        .columns
        .iter_mut()
        .filter(|(path, _)| support::is_unavailable(path))
        .for_each(|(_, column)| column.values.fill(f64::NAN));
    let cut_short = log.cut_short.take();
    Ok(LiveRun { measured, notes: log.into_notes(), cut_short })
}
