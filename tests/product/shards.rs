//! Sweeps that are split into parts and merged.

use crate::support::*;

fn sweep(desk: &Desk, out: &str, options: &[&str]) -> Ran {
    desk.run(&[&["sweep", "s.toml", "--runs", "2", "--variant", "all", "--out", out], options].concat())
}

fn desk() -> Desk {
    let desk = Desk::new();
    let scenario = SMALL.replace("\"10ms\"", "{ samples = 'times.csv' }").replace("constant", "poisson");
    desk.write(
        "s.toml",
        format!("expect = ['total.latency.p99 < 100ms']\n{scenario}[variant.v]\nset.consumer.worker.threads = 2"),
    );
    desk.write("times.csv", "ms\n10\n30\n");
    desk
}

#[test]
fn a_merged_sweep_is_the_whole_sweep() {
    // The second is too large to keep its series, and the third has more parts than points.
    for (vary, count) in
        [("producer.app.rate=10,20,45", 2), ("producer.app.rate=10..40", 3), ("producer.app.rate=10", 3)]
    {
        let desk = desk();
        let whole = sweep(&desk, "whole", &["--vary", vary]);
        let folders = Vec::from_iter((0..count).rev().map(|index| {
            assert_eq!(
                sweep(&desk, &format!("p{index}"), &["--vary", vary, "--shard", &format!("{index}/{count}")]).status,
                0
            );
            format!("p{index}")
        }));
        let merged = desk
            .run(&Vec::from_iter(["merge", "--out", "merged"].into_iter().chain(folders.iter().map(String::as_str))));
        assert_eq!(merged.status, whole.status, "{}", merged.err);
        for file in ["results.json", "sweep.csv", "series.csv", "report.html"] {
            assert!(desk.read(&format!("whole/{file}")) == desk.read(&format!("merged/{file}")), "{vary}: {file}");
        }
    }
}

#[test]
fn missing_repeated_and_mismatched_parts_are_refused() {
    let desk = desk();
    let part = |out, shard, more: &[&str]| {
        sweep(&desk, out, &[&["--vary", "producer.app.rate=10,20", "--shard", shard], more].concat())
    };
    let refused = |folders: &[&str], words| desk.run(&[&["merge"], folders].concat()).assert_refused(&[words]);
    part("a", "0/2", &[]);
    part("b", "1/2", &[]);
    part("seed", "1/2", &["--seed", "2"]);
    part("thirds", "1/3", &[]);
    part("none", "2/2", &[]).assert_refused(&["counts from 0"]);
    refused(&["a"], "part 1/2 is missing");
    refused(&["a", "b", "a"], "given twice");
    refused(&["a", "seed"], "--seed");
    refused(&["a", "thirds"], "the number of parts");
    refused(&["a", "none"], "holds no part");
    desk.write("cut/part.bin", &std::fs::read(desk.path("b/part.bin")).unwrap()[..999]);
    refused(&["a", "cut"], "damaged");
    let mut flipped = std::fs::read(desk.path("b/part.bin")).unwrap();
    flipped[2000] ^= 1;
    desk.write("flipped/part.bin", flipped);
    refused(&["a", "flipped"], "damaged");
    desk.write("times.csv", "ms\n10\n31\n");
    refused(&["a", "b"], "has changed since");
    part("data", "1/2", &[]);
    refused(&["a", "data"], "differ in a data file");
    desk.write("mine/part.bin", "mine");
    part("mine", "0/2", &[]).assert_refused(&["not written by queuelab"]);
}

#[test]
fn a_data_file_of_a_middle_point_must_match_too() {
    let desk = desk();
    let part = |out, shard| {
        sweep(&desk, out, &["--vary", "consumer.worker.processing.samples=times.csv,b.csv,c.csv", "--shard", shard])
    };
    desk.write("b.csv", "ms\n1\n2\n").write("c.csv", "ms\n1\n2\n");
    assert_eq!(part("a", "0/2").status, 0);
    desk.write("b.csv", "ms\n5\n6\n");
    part("b", "1/2");
    desk.run(&["merge", "a", "b"]).assert_refused(&["differ in a data file"]);
}
