//! Times workloads by CPU time. `cargo bench --bench speed -- NAME` picks those whose names hold NAME.

use cpu_time::ProcessTime;
use queuelab::scenario::{BASE, ScenarioFile};
use queuelab::study::Trial;

/// A shared machine only ever slows a run down, so the fastest of a few is the steadiest figure.
const REPEATS: usize = 3;

/// Ten million messages, spread over `queues`, each with so many `consumers` at 90% load.
fn spread(queues: usize, consumers: usize) -> String {
    let rate = 900 * consumers;
    let head = format!(
        "duration = '{:.3}s'\nbroker = {{ rtt = 0, queue_rate = 'unlimited' }}\n",
        1e7 / (queues * rate) as f64
    );
    let tables = (0..queues).map(|n| {
        format!(
            "queue.q{n} = {{}}\nproducer.p{n} = {{ to = 'q{n}', rate = {rate} }}\n\
consumer.c{n} = {{ from = 'q{n}', instances = {consumers}, prefetch = 1, processing.exponential = '1ms' }}\n"
        )
    });
    tables.fold(head, |text, tables| text + &tables)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let workloads = [
        ("w1", include_str!("workloads/w1.toml").to_string()),
        ("w2", include_str!("workloads/w2.toml").into()),
        ("w1k", include_str!("workloads/w1k.toml").into()),
        ("typical", include_str!("workloads/typical.toml").into()),
        ("consumers-10", spread(1, 10)),
        ("consumers-10000", spread(1, 10_000)),
        ("queues-1", spread(1, 1)),
        ("queues-1000", spread(1000, 1)),
        ("idle-year", include_str!("workloads/idle-year.toml").into()),
    ];
    println!("{:16} {:>8} {:>14} {:>14}", "workload", "CPU s", "M messages/s", "ns an attempt");
    for (name, text) in workloads.iter().filter(|workload| workload.0.contains(&filter)) {
        let trial = Trial::new(*name, ScenarioFile::parse(text)?.scenario(BASE, &[])?)?;
        let (mut best, mut messages, mut attempts) = (f64::INFINITY, 0.0, 0.0);
        for _ in 0..REPEATS {
            let started = ProcessTime::now();
            let outcome = trial.run()?;
            best = best.min(started.elapsed().as_secs_f64());
            assert!(outcome.passed(), "{name} gave a wrong answer: {:?}", outcome.checks);
            let results = &outcome.measured.results;
            (messages, attempts) = (results.value("total.messages"), results.value("total.attempts"));
        }
        println!("{name:16} {best:8.3} {:14.2} {:14.0}", messages / best / 1e6, best * 1e9 / attempts);
    }
    Ok(())
}
