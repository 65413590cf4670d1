//! Runs each scenario beside this file on real brokers and in the simulator, for a part of `reports/fidelity.md`.
//!
//! `cargo bench --bench fidelity -- URL...`, with any other word as a filter that prints the rows and writes nothing.
//! The word `heavy-load` measures the last part instead.

mod cases;
mod heavy_load;
mod table;

use std::error::Error;
use std::path::Path;

use queuelab::brokers::rabbitmq::live::{AmqpSession, Endpoint};
use queuelab::engine::live::Session;
use queuelab::engine::metrics::TraceWriter;
use queuelab::scenario::ScenarioFile;
use queuelab::study::live::{Oversight, run_trial};
use queuelab::study::{Trial, agreement, run_all};

use self::cases::{CASES, Case, Goal};
use self::table::Row;

type AnyError = Box<dyn Error + Send + Sync>;

fn main() -> Result<(), AnyError> {
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (urls, filters): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument.contains("://"));
    if urls.is_empty() {
        println!("To measure fidelity, name the brokers: cargo bench --bench fidelity -- URL...");
        return Ok(());
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    if filters == [heavy_load::FILTER] {
        return write_part(root, &heavy_load::page(&AmqpSession::open(Endpoint::new(&urls[0], None)?)?, root)?);
    }
    // The loads are light, so the brokers do not disturb each other.
    let tables = std::thread::scope(|scope| {
        let threads = Vec::from_iter(urls.iter().map(|url| scope.spawn(|| on_broker(url, root, &filters))));
        threads.into_iter().map(|thread| thread.join().expect("a run has panicked")).collect::<Result<Vec<_>, _>>()
    })?;
    if filters.is_empty() {
        write_part(root, &table::page(tables.into_iter().flatten().collect()))?;
    }
    Ok(())
}

/// Replaces the part of the page that has the same heading.
fn write_part(root: &Path, part: &str) -> Result<(), AnyError> {
    let (path, heading) = (root.join("reports/fidelity.md"), part.lines().next().unwrap_or_default());
    let page = std::fs::read_to_string(&path)?;
    let (before, old) = page.split_once(heading).unwrap_or((&page, ""));
    let after = old.find("\n## ").map_or("", |start| &old[start..]);
    Ok(std::fs::write(path, format!("{}\n\n{part}{after}", before.trim_end()))?)
}

fn on_broker(url: &str, root: &Path, filters: &[String]) -> Result<Vec<Row>, AnyError> {
    let session = AmqpSession::open(Endpoint::new(url, None)?)?;
    let rtts = [session.probe_rtt(false)?, session.probe_rtt(true)?];
    let mut rows = Vec::new();
    for case in CASES.iter().filter(|case| filters.is_empty() || filters.iter().any(|word| case.name.contains(word))) {
        let file = ScenarioFile::open(root.join(format!("benches/fidelity/scenarios/{}.toml", case.name)))?;
        for variant in file.variants() {
            rows.push(both_ways(&session, rtts, case, &file, &variant)?);
            println!("{}", rows[rows.len() - 1]);
        }
    }
    Ok(rows)
}

fn both_ways(
    session: &AmqpSession,
    rtts: [u64; 2],
    case: &'static Case,
    file: &ScenarioFile,
    variant: &str,
) -> Result<Row, AnyError> {
    let queues = file.scenario(variant, &session.overrides(None)?)?.queues;
    let quorum = queues.iter().any(|queue| queue.quorum);
    let trial = Trial::new(variant, file.scenario(variant, &session.overrides(Some(rtts[usize::from(quorum)]))?)?)?;
    let logs = [tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?];
    let trace = |side: usize| logs[side].reopen().map(|log| Some(TraceWriter::new(Box::new(log), &trial.scenario)));
    let live = run_trial(session, &trial, trace(0)?, Oversight::default())?;
    if let Some(cause) = live.cut_short {
        return Err(cause.into());
    }
    let simulated = run_all(std::slice::from_ref(&trial), trace(1)?, &|_| {})?.remove(0);
    let (live_order, simulated_order) = (order_of_starts(logs[0].path())?, order_of_starts(logs[1].path())?);
    Ok(Row {
        case,
        description: trial.scenario.description.clone(),
        broker: session.version().into(),
        quorum,
        same_order: (case.goal == Goal::Order).then(|| live_order.iter().zip(&simulated_order).all(|(a, b)| a == b)),
        gaps: agreement(&[live.measured, simulated], 0, 1).gaps,
    })
}

fn order_of_starts(trace: &Path) -> Result<Vec<String>, AnyError> {
    let text = std::fs::read_to_string(trace)?;
    let entries = text.lines().map(serde_json::from_str).collect::<Result<Vec<serde_json::Value>, _>>()?;
    Ok(entries.iter().filter(|entry| entry["event"] == "start").map(|entry| entry["message"].to_string()).collect())
}
