//! When producers publish, and what their messages carry.

use crate::support::*;

#[test]
fn schedules() {
    for (settings, times) in [
        ("rate='30/min'", "0 2 4 6 8"),
        ("rate=1, start='1500ms', stop='4500ms'", "1.5 2.5 3.5"),
        ("rate=4, count=3", "0 0.25 0.5"),
        ("rate=1, burst=3, count=7", "0 0 0 3 3 3 6"),
        ("count=3, start='2s'", "2 2 2"),
    ] {
        run(&[&format!("producer.m={{to='q', arrivals='constant', {settings}}}")]).at("publish", times);
    }
}

#[test]
fn producers_due_together_publish_in_file_order() {
    let both = "producer.z={to='q', rate=1, arrivals='constant'}; producer.a={to='q', rate=2, arrivals='constant'}";
    run(&[both]).order("enqueue", "z1 a1 a2 z2 a3 ...");
}

#[test]
fn poisson_gaps_are_exponential_and_follow_the_seed() {
    let poisson = "producer.m={to='q', rate=1000}";
    let times = run(&[poisson]).has("producer.m.created=10000~400").times("publish");
    let long = times.windows(2).filter(|pair| pair[1] - pair[0] > 0.001).count() as f64 / times.len() as f64;
    assert!((long - 1.0 / std::f64::consts::E).abs() < 0.02, "{long}");
    assert_ne!(times, run(&[poisson, "seed=2"]).times("publish"));
    run(&[poisson, "producer.m.burst=10"]).has("producer.m.created=10000~1200");
}

#[test]
fn keys_are_uniform_or_zipf() {
    for (keys, expected) in [("4", [2500; 4]), ("{count=4, zipf=1}", [4800, 2400, 1600, 1200])] {
        let run = run(&[&format!("producer.m={{to='q', count=10000, keys={keys}}}")]);
        for (key, expected) in (0..).zip(expected) {
            let drawn = run.events("publish").filter(|event| event.key == Some(key)).count();
            assert!(drawn.abs_diff(expected) < 200, "key {key} of {keys}: {drawn}");
        }
    }
}

#[test]
fn variants_share_arrivals_handler_times_and_failures() {
    let text = "duration='1m'
        queue.q={}
        producer.m={to='q', rate=50, count=300}
        consumer.c={from='q', prefetch=1, instances=2, processing={exponential='10ms'}, failure='30%'}
        [variant.other]
        set.consumer.c={instances=7, retry={attempts=50, via='delay-tiers', base='5ms'}}
        set.producer.extra={to='q', rate=20}";
    let [base, other] = ["base", "other"].map(|variant| run_file(text, variant, ""));
    for message in (1..=300).map(|number| format!("m#{number}")) {
        let story = |run: &Run| {
            let times = |event: &str| run.times(&format!("{event} {message}"));
            let ends = times("fail").into_iter().chain(times("succeed"));
            let spans = ends.zip(times("start")).map(|(end, start)| ((end - start) * 1e9).round());
            (times("publish")[0], Vec::from_iter(spans))
        };
        assert_eq!(story(&base), story(&other), "{message}");
    }
}

#[test]
fn interval_sets_the_steps_of_the_series() {
    let run = run(&["interval='4s'; producer.m={to='q', rate=2, arrivals='constant'}"]);
    assert_eq!(run.series.times, [4.0, 8.0, 10.0]);
    assert_eq!(run.series.at(&queuelab::base::path::Path::new(&["queue", "q", "ready"])), [8.0, 16.0, 20.0]);
}
