//! Compares the simulator with real client libraries on real brokers, for the first part of `reports/fidelity.md`.
//!
//! `cargo bench --bench clients -- URL...` measures the scenarios for those brokers, and stores what it found in
//! `measured.json`. Any other word limits it to the scenarios that have that word in their name.
//! A scenario with `fail_node` needs the URL of a cluster from `.ci/cluster`, and its directory in `CLUSTER_DIR`.
//! As a test it only checks that the page shows what the model does now. `UPDATE_DOCS=1` writes the page again.

mod application;
mod cases;
mod measure;
mod script;
mod summary;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Barrier;

use self::cases::Run;
use self::summary::Summary;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// So many run at once. They start their JVMs first, so that no start disturbs a run.
const WAVE: usize = 11;

fn main() -> Result<(), AnyError> {
    let arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let (urls, filters): (Vec<_>, Vec<_>) = arguments.partition(|argument| argument.contains("://"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (store, page) = (root.join("benches/fidelity/clients/measured.json"), root.join("reports/fidelity.md"));
    let mut measured: BTreeMap<String, Summary> = serde_json::from_slice(&std::fs::read(&store)?)?;
    let runs = cases::runs(root)?;

    let is_wanted = |run: &&Run| filters.is_empty() || filters.iter().any(|word| run.name.contains(word));
    let wanted = runs.iter().filter(is_wanted).filter_map(|run| Some((run, urls.iter().find(|url| run.fits(url))?)));
    let mut wanted = Vec::from_iter(wanted);
    wanted.sort_by_key(|(run, _)| run.scenario.duration);
    // A lost node would disturb every other run on its cluster.
    let at_once = if wanted.iter().any(|(run, _)| run.scenario.fails_nodes()) { 1 } else { WAVE };
    for wave in wanted.chunks(at_once) {
        let barrier = &Barrier::new(wave.len());
        std::thread::scope(|scope| {
            let threads = wave.iter().map(|&(run, url)| scope.spawn(move || measure::measure(root, run, url, barrier)));
            for (thread, (run, _)) in Vec::from_iter(threads).into_iter().zip(wave) {
                match thread.join().expect("a run has panicked") {
                    Ok(summary) => _ = measured.insert(run.name.clone(), summary),
                    Err(error) => eprintln!("{} was not measured: {error}", run.name),
                }
            }
        });
        std::fs::write(&store, serde_json::to_string_pretty(&measured)? + "\n")?;
    }

    let old = std::fs::read_to_string(&page)?;
    let others = &old[old.find(table::NEXT_HEADING).ok_or("the page has lost its second part")?..];
    let new = table::page(&runs, &measured)? + others;
    if !urls.is_empty() || std::env::var_os("UPDATE_DOCS").is_some() {
        return Ok(std::fs::write(page, new)?);
    }
    let changed = Vec::from_iter(new.lines().filter(|line| !old.lines().any(|known| known == *line)));
    assert!(changed.is_empty(), "the model has moved; review it and set UPDATE_DOCS=1:\n{}", changed.join("\n"));
    Ok(())
}
