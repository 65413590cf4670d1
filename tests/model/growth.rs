//! A backlog that keeps growing is always reported, and never passes a plan.

use queuelab::results::Results;
use queuelab::scenario::{Override, ScenarioFile};
use queuelab::study::Question;
use queuelab::study::{Watch, simulate};
use rayon::prelude::*;

use crate::steady_load;

const MESSAGES: f64 = 5000.0;

fn results(text: &str, seconds: f64) -> Results {
    let file = ScenarioFile::parse(&format!("duration = '{seconds:.3}s'\n{text}")).unwrap();
    simulate(&file.scenario("base", &[]).unwrap_or_else(|problem| panic!("{problem}")), Watch::default())
        .unwrap()
        .results
}

/// Says whether the system of this seed is overloaded. That is decided by a longer run, and by no formula.
fn check(seed: u64) -> bool {
    let system = steady_load::generate(seed);
    let rate = (system.ideal_rate * [0.3, 0.5, 0.7, 0.9, 1.2][seed as usize % 5]).ceil();
    let (text, seconds) =
        (format!("producer.p.rate = {rate}\n{}", system.text), (MESSAGES / rate).max(100.0 * system.work));
    let (short, long) = (results(&text, seconds), results(&text, 8.0 * seconds));
    let backlog = |results: &Results| results.value("total.unfinished");
    let keeps_growing = backlog(&long) > 4.0 * backlog(&short) && backlog(&long) > 0.1 * long.value("total.messages");
    if keeps_growing {
        assert_eq!(short.value("finding.growing-backlog"), 1.0, "{} after {seconds}s of\n{text}", backlog(&short));
    }
    // A plan runs for longer itself, so it must also refuse a backlog that grows too slowly to show at first.
    if backlog(&long) > 4.0 * backlog(&short) && backlog(&long) > 0.03 * long.value("total.messages") {
        let file = format!("duration = '{seconds:.3}s'\nexpect = ['total.lost == 0']\n{text}");
        let option = Override::parse("--max", &format!("producer.p.rate={rate}..{}", rate + 1.0)).unwrap();
        let question = Question {
            file: &ScenarioFile::parse(&file).unwrap(),
            overrides: &[],
            options: &[option],
            least: false,
            confidence: None,
        };
        assert_eq!(question.answer("base", &|_| {}).unwrap().0.answer, None, "{file}");
    }
    keeps_growing
}

#[test]
fn a_backlog_that_keeps_growing_is_reported_and_fails_a_plan_on_every_broker() {
    let cases = crate::properties::cases();
    let overloaded: Vec<u64> = (0..cases).into_par_iter().filter(|&seed| check(seed)).collect();
    for broker in 0..3 {
        let count = overloaded.iter().filter(|&seed| seed % 3 == broker).count() as u64;
        assert!(count > cases / 15, "too few overloads to mean anything");
    }
}

#[test]
fn so_is_one_that_grows_outside_the_queues() {
    let system = "queue.q = {}\nconsumer.c = { from = 'q', prefetch = 0, processing = '1ms' }\n";
    let grows = |text: &str| results(text, 60.0).value("finding.growing-backlog") == 1.0;
    assert!(grows(&format!("{system}producer.p = {{ to = 'q', rate = 120, rate_limit = 100 }}")));
    assert!(!grows(&format!("{system}producer.p = {{ to = 'q', rate = 90, rate_limit = 100 }}")));
    let producer = "producer.p = { to = 'q', rate = 100, resend = '5s' }\n";
    let full = "queue.q = { max_length = 10, overflow = 'reject-publish' }\n";
    assert!(grows(&format!("{producer}{full}consumer.c = {{ from = 'q', prefetch = 1, processing = '20ms' }}")));
    assert!(!grows(&format!("{producer}{full}consumer.c = {{ from = 'q', prefetch = 1, processing = '5ms' }}")));
    let forgetful = system.replace("'1ms'", "'1ms', failure = '20%', on_failure = 'forget'");
    assert!(grows(&format!("{producer}{forgetful}")));
}
