//! The wall-clock driver and its closing audit, on a transport that needs no broker.

use std::time::Duration;

use queuelab::engine::live::{self, Incident, LiveRun, Reporter, RunOptions, Transport};
use queuelab::engine::metrics::Census;
use queuelab::engine::port::Command;
use queuelab::engine::world::RunContext;
use queuelab::results::Measured;
use queuelab::scenario::timeline::DueEvents;
use queuelab::scenario::{BASE, ScenarioFile};

/// Keeps every publish and delivers none.
#[derive(Default)]
struct Sink {
    copies: u64,
    /// Faults for the audit to find.
    forgotten: u64,
    phantom_unacked: u64,
}

impl Transport for Sink {
    type Observation = ();

    fn handle_command(&mut self, _: &mut RunContext, command: Command) {
        if let Command::Publish { count, .. } = command {
            self.copies += u64::from(count);
        }
    }

    fn start(&mut self) {}

    fn apply_events(&mut self, _: &mut RunContext, _: &DueEvents) {}

    fn handle_observation(&mut self, _: &mut RunContext, (): ()) -> Option<Incident> {
        None
    }

    fn stop(&mut self) {}

    fn drain(&mut self, _: Duration) -> Result<(), String> {
        Ok(())
    }

    fn reconcile(&mut self, _: &mut RunContext, _: impl Iterator<Item = ()>, _: bool) {}

    fn census(&self, ctx: &RunContext, census: &mut Census) {
        census.in_transit(self.copies - self.forgotten);
        census.polled_depth(&ctx.recorder, 0, self.phantom_unacked);
    }
}

fn run(sink: Sink) -> LiveRun<Measured> {
    let text = "duration = '100ms'
        queue.jobs = {}
        producer.app = { to = 'jobs', count = 5 }
        consumer.worker = { from = 'jobs', prefetch = 1 }";
    let scenario = ScenarioFile::parse(text).unwrap().scenario(BASE, &[]).unwrap();
    let (_reporter, observations) = Reporter::channel();
    live::run(&scenario, RunOptions::default(), &observations, |_| Ok(sink)).unwrap()
}

#[test]
fn a_run_that_accounts_for_every_message_passes() {
    let run = run(Sink::default());
    assert_eq!(run.cut_short, None);
    assert_eq!(run.measured.results.value("total.unfinished"), 5.0);
}

#[test]
fn a_miscount_fails_the_run_and_keeps_its_results() {
    for (sink, account) in [
        (Sink { forgotten: 1, ..Sink::default() }, "copies of messages: counted 5, but found 4"),
        (Sink { phantom_unacked: 1, ..Sink::default() }, "unacked in jobs: counted 0, but found 1"),
    ] {
        let run = run(sink);
        let cause = run.cut_short.unwrap();
        assert!(cause.contains("the closing audit failed") && cause.contains(account), "{cause}");
        assert_eq!(run.measured.results.value("total.messages"), 5.0);
    }
}
