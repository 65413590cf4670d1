//! The search for a real system's limit, with the simulator in the broker's place, so that the true limit is known.

use queuelab::base::failure::{Failure, Stopped};
use queuelab::base::problem::Problem;
use queuelab::base::time::Time;
use queuelab::engine::live::{BacklogLimit, LiveRun, RunOptions, Session};
use queuelab::results::Measured;
use queuelab::scenario::{BASE, Override, Scenario, ScenarioFile};
use queuelab::study::live::{LimitSearch, Oversight};
use queuelab::study::{Trial, Watch, simulate};

struct Simulated;

impl Session for Simulated {
    fn product(&self) -> &str {
        "the simulator"
    }

    fn version(&self) -> &str {
        ""
    }

    fn overrides(&self, _: Option<Time>) -> Result<Vec<Override>, Problem> {
        Ok(Vec::new())
    }

    fn check_topology(&self, _: &Scenario) -> Result<(), Failure> {
        Ok(())
    }

    fn run(&self, scenario: &Scenario, _: RunOptions) -> Result<LiveRun<Measured>, Failure> {
        let measured = simulate(scenario, Watch::default())?;
        Ok(LiveRun { measured, notes: Vec::new(), cut_short: None, generator_delay: None })
    }

    fn measure_rtt(&self, _: &Scenario) -> Result<Time, Failure> {
        unreachable!("a search measures no round trip")
    }

    fn calibrate(&self, _: Option<&Scenario>, _: BacklogLimit) -> Result<String, Failure> {
        unreachable!("a search does not calibrate")
    }

    fn clean_up(&self) -> Result<usize, Stopped> {
        unreachable!("a search leaves nothing behind")
    }
}

/// By chance, a short step sends several percent fewer messages than its rate says.
#[test]
fn a_lucky_step_does_not_raise_the_limit_above_the_capacity() {
    let range = Override::parse("--max", "producer.p.rate=23/s..200/s").unwrap();
    for seed in 1..=100 {
        let text = format!(
            "duration = '12s'\nseed = {seed}\nqueue.q = {{}}\nproducer.p = {{ to = 'q', rate = 1 }}
            consumer.c = {{ from = 'q', prefetch = 5, processing = '20ms' }}"
        );
        let file = ScenarioFile::parse(&text).unwrap();
        let make_trial = |variant: &str, changes: &[Override]| Trial::new(variant, file.scenario(variant, changes)?);
        let search = LimitSearch::new(&make_trial, BASE, &range).unwrap();
        let limit = search.run(&Simulated, Oversight::default()).unwrap().0.live.limit.unwrap();
        let answer = limit.steps[limit.answer.unwrap()].setting.number;
        // One thread finishes 50 a second. Random arrivals may use 95% of that, and the aim is to be within 15%.
        assert!((42.5..=47.5).contains(&answer), "seed {seed}: {answer}");
    }
}
