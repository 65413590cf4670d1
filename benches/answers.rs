//! Times whole commands by CPU time, beside another build of queuelab: `cargo bench --bench answers -- OTHER_BINARY`.

use std::process::Command;

use serde_json::Value;

const REPEATS: usize = 3;
const COMMANDS: [&str; 3] = [
    "plan plan.toml --min consumer.workers.instances=1..64",
    "fit fit.toml --observed queue.orders.ready=fit-depth.csv --free event.slow.at=1m..8m \
     --free event.slow.for=30s..6m --free event.slow.set.service.db.latency=50ms..400ms",
    "run typical.toml",
];

/// The CPU seconds that a command took, and its answer.
fn measure(binary: &str, command: &str) -> Result<(f64, Value), Box<dyn std::error::Error>> {
    let script = format!("TIMEFORMAT='%U %S'; time \"$0\" {command} --json --jobs 1");
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads");
    let output = Command::new("bash").current_dir(folder).env("LC_ALL", "C").args(["-c", &script, binary]).output()?;
    let times = String::from_utf8(output.stderr)?.split_whitespace().map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    let json: Value = serde_json::from_slice(&output.stdout)?;
    Ok((times, json.get("answer").unwrap_or(&json["variants"][0]["results"]["total"]["succeeded"]).clone()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(other) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        println!("Name the build to compare with: cargo bench --bench answers -- OTHER_BINARY");
        return Ok(());
    };
    let binaries = [std::fs::canonicalize(other)?.display().to_string(), env!("CARGO_BIN_EXE_queuelab").into()];
    for command in COMMANDS {
        let mut best = [(f64::INFINITY, Value::Null), (f64::INFINITY, Value::Null)];
        // They take turns, so that a busy spell of the machine hits both.
        for side in (0..REPEATS).flat_map(|_| [0, 1]) {
            let (seconds, answer) = measure(&binaries[side], command)?;
            best[side] = (seconds.min(best[side].0), answer);
        }
        let [(theirs, their_answer), (ours, our_answer)] = best;
        println!(
            "{command}\n  other {theirs:6.2} s  {their_answer}\n  this  {ours:6.2} s  {our_answer}\n  {:.2} times as fast",
            theirs / ours
        );
    }
    Ok(())
}
