//! Every layer works with a broker that it has never heard of.

use crate::results::{Inquiry, Outcome, Study};
use crate::scenario::{BASE, ScenarioFile};
use crate::study::{Trial, check};

/// Twice as much arrives as the consumer can handle.
const OVERLOADED: &str = "duration = '1m'
    broker.kind = 'fifo'
    fifo.jobs = {}
    producer.app = { to = 'jobs', rate = '200/s' }
    [consumer.worker]
    from = 'jobs'
    window = 5
    processing = '10ms'
";

fn file(more: &str) -> ScenarioFile {
    ScenarioFile::parse(&format!("{OVERLOADED}{more}")).unwrap()
}

/// Fails unless the closing audit balances.
fn run(more: &str) -> Outcome {
    Trial::new(BASE, file(more).scenario(BASE, &[]).unwrap()).unwrap().run().unwrap()
}

#[test]
fn its_own_keys_are_read_and_those_of_other_brokers_are_refused() {
    let scenario = file("").scenario(BASE, &[]).unwrap();
    assert_eq!((scenario.broker.kind.name(), scenario.consumers[0].prefetch), ("fifo", 5));
    let error = file("prefetch = 1").scenario(BASE, &[]).unwrap_err().to_string();
    assert!(error.contains("Plain FIFO has no such setting") && error.contains("kind = \"rabbitmq\""), "{error}");
}

#[test]
fn its_accounts_balance_through_rejects_and_a_crash() {
    let outcome = run("failure = 0.1
        on_failure = 'reject'
        [event.crash]
        at = '20s'
        for = '5s'
        crash = 'worker'");
    let value = |path| outcome.measured.results.value(path);
    let fates = ["total.succeeded", "total.lost", "total.unfinished"].map(value);
    assert!(fates.iter().all(|&count| count > 0.0), "{fates:?}");
    assert_eq!(fates.iter().sum::<f64>(), value("total.messages"));
    assert!(value("queue.jobs.requeued") > 0.0);
}

#[test]
fn it_gets_findings() {
    assert_eq!(run("").measured.results.value("finding.growing-backlog"), 1.0);
}

#[test]
fn it_gets_its_own_lints_and_the_shared_ones() {
    let lints = check(&file("failure = 0.1"), &[BASE.into()], &[]).unwrap();
    for name in ["unlimited-requeue", "over-capacity"] {
        assert!(lints.iter().any(|lint| lint.name == name), "{lints:?}");
    }
}

#[test]
fn it_gets_a_terminal_report() {
    let (title, command) = ("overloaded".into(), "queuelab run".into());
    let study = Study { title, command, variants: vec![run("")], inquiry: Inquiry::Run, comparisons: Vec::new() };
    let report = crate::report::terminal(&study, crate::report::Detail::All);
    assert!(report.contains("Plain FIFO") && report.contains("jobs"), "{report}");
}
