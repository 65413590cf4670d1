//! Loads at which the broker's own cost matters: each is calibrated, and then run for real and in the simulator.

use std::path::Path;

use queuelab::base::units::Unit;
use queuelab::engine::live::{BacklogLimit, RunOptions, Session};
use queuelab::results::Results;
use queuelab::scenario::{BASE, Scenario, ScenarioFile};
use queuelab::study::Trial;

use super::AnyError;

pub const FILTER: &str = "heavy-load";
const CASES: [&str; 5] = ["busy-classic", "busy-quorum", "drain-backlog", "large-messages", "wide-fan-out"];
const LIMIT: BacklogLimit = BacklogLimit(600 << 20);
/// A real tail varies much from run to run, so the table has the median of so many.
const LIVE_RUNS: usize = 3;
/// A node keeps up if it handles this share of the offered load.
const KEEPS_UP: f64 = 0.95;

pub fn page(session: &dyn Session, root: &Path) -> Result<String, AnyError> {
    let mut lines = String::new();
    for name in CASES {
        let text = std::fs::read_to_string(root.join(format!("benches/fidelity/heavy-load/{name}.toml")))?;
        let read = |text: &str| ScenarioFile::parse(text)?.scenario(BASE, &session.overrides(None)?);
        let plain = read(&text)?;
        let table = session.calibrate(Some(&plain), LIMIT)?;
        let calibrated = read(&format!("runs = 10\n{text}{table}"))?;
        let live = Result::<Vec<_>, _>::from_iter((0..LIVE_RUNS).map(|_| run_live(session, &plain)))?;
        let simulated = simulate(&calibrated)?;
        let latency = |path: &str, within: (f64, f64)| {
            let mut real = Vec::from_iter(live.iter().map(|results| results.value(path)));
            real.sort_by(f64::total_cmp);
            println!("{path}: {real:?}");
            cell(simulated.value(path), real[LIVE_RUNS / 2], Unit::Seconds, within)
        };
        let (p50, p99) = (latency("total.latency.p50", (0.75, 1.25)), latency("total.latency.p99", (0.5, 2.0)));
        let model = saturation(&calibrated, (100.0, 200_000.0), 14, simulate)?;
        let real = saturation(&plain, (model / 2.0, model * 2.0), 5, |scenario| run_live(session, scenario))?;
        let line = format!("| {name} | {p50} | {p99} | {} |\n", cell(model, real, Unit::PerSecond, (0.8, 1.2)));
        println!("{table}{line}");
        lines += &line;
    }
    Ok(format!(include_str!("heavy-load/page.md"), version = session.version(), lines = lines))
}

fn run_live(session: &dyn Session, scenario: &Scenario) -> Result<Results, AnyError> {
    Ok(session
        .run(scenario, RunOptions { max_backlog: LIMIT, drains: false, ..RunOptions::default() })?
        .measured
        .results)
}

fn simulate(scenario: &Scenario) -> Result<Results, AnyError> {
    Ok(Trial::new(BASE, scenario.clone())?.run()?.measured.results)
}

fn cell(simulated: f64, real: f64, unit: Unit, (least, most): (f64, f64)) -> String {
    let text = format!("{} against {}", unit.show(simulated), unit.show(real));
    if (least..=most).contains(&(simulated / real)) { text } else { format!("**{text}**") }
}

/// Bisects for the greatest rate of publishes that gets through, with consumers that are no limit.
fn saturation(
    scenario: &Scenario,
    (mut low, mut high): (f64, f64),
    steps: usize,
    run: impl Fn(&Scenario) -> Result<Results, AnyError>,
) -> Result<f64, AnyError> {
    let mut scenario = Scenario { duration: 6_000_000_000, runs: 1, events: Vec::new(), ..scenario.clone() };
    scenario.consumers.iter_mut().for_each(|consumer| (consumer.threads, consumer.prefetch) = (200, 200));
    for _ in 0..steps {
        let rate = (low * high).sqrt();
        scenario.producers[0].rate = rate;
        let handled = run(&scenario)?.value("total.succeeded") / scenario.queues.len() as f64;
        *(if handled >= KEEPS_UP * rate * 6.0 { &mut low } else { &mut high }) = rate;
    }
    Ok((low * high).sqrt())
}
