//! The five ways to write a row, when two messages of one key race.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::*;

/// With a hop of 1 s, a read lands 1 s after processing and its write 2 s after that.
fn race(write: &str, older_takes: u32, newer_takes: u32, more: &str) -> Run {
    run(&[
        &format!("producer.old={{to='q', count=1, keys=1, cost={older_takes}}}"),
        &format!("producer.new={{to='q', count=1, keys=1, cost={newer_takes}}}"),
        &format!(
            "consumer.c={{from='q', prefetch=2, threads=2, processing='1s', store={{write='{write}', hop='1s'}}}}"
        ),
        "duration='30s'",
        more,
    ])
}

#[test]
fn an_older_message_that_comes_well_after_is_stopped_by_any_version_check() {
    for (write, stale, successes) in [
        ("overwrite", 1, "2 7"),
        ("if-newer", 0, "2 7"),
        ("check-then-write", 0, "4 7"),
        ("compare-and-set", 0, "4 7"),
        ("optimistic-lock", 1, "4 9"),
    ] {
        race(write, 5, 0, "")
            .at("succeed", successes)
            .has(&format!("consumer.c.stale_keys={stale} consumer.c.out_of_order=1"));
    }
}

#[test]
fn a_write_between_the_read_and_the_write_beats_only_a_plain_check() {
    race("if-newer", 1, 0, "").has("consumer.c.stale_keys=0");
    race("check-then-write", 1, 0, "").has("consumer.c.stale_keys=1");
    race("compare-and-set", 1, 0, "").at("fail", "5").at("succeed", "4 8").has("consumer.c.stale_keys=0");
    race("optimistic-lock", 1, 0, "").at("succeed", "4 10").has("consumer.c.conflicts=1");
}

#[test]
fn ignoring_a_conflict_loses_the_newer_write() {
    race("compare-and-set", 0, 1, "").has("consumer.c.stale_keys=0 consumer.c.failed=1");
    race("compare-and-set", 0, 1, "consumer.c.store.on_conflict='ignore'")
        .has("consumer.c.stale_keys=1 consumer.c.failed=0 total.succeeded=2");
}

/// Recounts both results from the trace, with a row for every key, in runs long enough for rows to be forgotten.
#[test]
fn forgetting_the_rows_of_finished_keys_changes_no_result() {
    let kafka = "broker.kind='kafka'; topic.q.partitions=2; event.back={at='9s', rewind={consumer='c', to='4s'}}";
    for broker in ["queue.q={}; consumer.c.prefetch=0", kafka] {
        let text = "duration='12s'\nproducer.m={to='q', rate=1500, keys=20000, arrivals='constant'}\n\
            consumer.c={from='q', threads=500, processing='1ms', failure='20%'}";
        let via = if broker == kafka { "via='republish'" } else { "via='delay-queue', base='2s', multiplier=1" };
        let run = run_file(text, "base", &format!("{broker}; consumer.c.retry={{attempts=5, {via}}}"));
        let (mut rows, mut seen, mut late) = (BTreeMap::new(), BTreeSet::new(), 0);
        for event in run.events("succeed") {
            let number: u32 = event.message[2..].parse().unwrap();
            let (stored, newest) = rows.entry(event.key.unwrap()).or_insert((0, 0));
            late += u32::from(seen.insert(number) && number < *newest);
            (*stored, *newest) = (number, number.max(*newest));
        }
        let stale = rows.values().filter(|(stored, newest)| stored < newest).count();
        assert!(rows.len() > 10_000 && late + stale as u32 > 0, "{} {late} {stale}", rows.len());
        run.has(&format!("consumer.c.out_of_order={late} consumer.c.stale_keys={stale}"));
    }
}
