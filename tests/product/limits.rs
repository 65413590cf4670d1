//! Runs that cannot finish, and output that has nowhere to go.

use std::process::{Command, Stdio};

use crate::support::*;

fn assert_stopped(scenario: &str, settings: &[&str], words: &str) {
    let ran = run_text(scenario, &Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting])));
    assert!(ran.status == 3 && ran.err.contains(words), "{}: {}", ran.status, ran.err);
}

#[test]
fn an_outbox_cannot_fill_memory_with_copies() {
    let flood = "duration='1h'\nbroker.rtt='1m'\nqueue.q={}\nproducer.app={to='q', count=20000, resend='1us'}";
    assert_stopped(flood, &[], "copies that producer `app` has sent again");
}

#[test]
fn a_backlog_is_not_delivered_past_the_limit_in_one_instant() {
    let flood = "duration='1s'\nbroker.queue_rate='unlimited'\nqueue.q={}\nproducer.app={to='q', count=8200000}";
    assert_stopped(flood, &["consumer.c={from='q', prefetch=0, processing='1h'}"], "deliveries are on their way");
}

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn settings_that_multiply_past_memory_are_refused() {
    let (start, queues) =
        ("duration='1s'\nproducer.app={to='q0', count=1}\n", repeated(1000, |n| format!("queue.q{n}={{}}")));
    let all = format!("[{}]", repeated(1000, |n| format!("'q{n}',")));
    let tiers = "retry={attempts=30, via='delay-tiers'}";
    let grow = repeated(5, |n| {
        format!("consumer.c{n}={{from='q0', prefetch=1}}\nevent.e{n}={{at=0, set.consumer.c{n}.instances=900000}}")
    });
    let windows = repeated(100, |n| format!("window.w{n}={{}}"));
    for (rest, words) in [
        (format!("{queues}[consumer.c]\nfrom={all}\nprefetch=1\ninstances=5000"), "subscriptions"),
        (format!("{queues}{grow}"), "subscriptions"),
        (format!("{queues}[consumer.c]\nfrom={all}\nprefetch=1\n{tiers}"), "20000 queues"),
        (format!("queue.q0.shards=10000\n{windows}"), "repeats all results"),
        (format!("expect=[{}]", "1,".repeat(6_000_000)), "too many values"),
        (format!("a={}1{}", format!("{{{}a=", "a.".repeat(70)).repeat(70), "}".repeat(70)), "levels deep"),
        (format!("queue.q0={{}}\nplaceholders.'{}a'=1", "a.".repeat(50_000)), "160 parts"),
    ] {
        run_text(format!("{start}{rest}"), &[]).assert_refused(&[words]);
    }
}

#[test]
fn results_that_cannot_fit_stop_the_run_at_its_start() {
    let producers = repeated(1000, |n| format!("producer.p{n}={{to='q', count=1}}"));
    let windows = repeated(100, |n| format!("window.w{n}={{}}"));
    assert_stopped(&format!("duration='1s'\nqueue.q={{}}\n{producers}{windows}"), &[], "MiB of series and results");
}

#[test]
fn a_timer_of_a_nanosecond_is_a_loop() {
    let stuck = "duration='5s'\nbroker.kind='rocketmq'\ntopic.t.partitions=1\nproducer.app={to='t', count=1}";
    assert_stopped(stuck, &["consumer.c={from='t', processing='1h', consume_timeout='1ns'}"], "time stops advancing");
}

#[test]
fn a_run_that_fails_or_is_killed_leaves_the_earlier_report() {
    let desk = Desk::new();
    desk.write("small.toml", SMALL).run(&["run", "small.toml", "--out", "out"]);
    let report =
        || ["report.html", "report.md", "results.json", "series.csv"].map(|name| desk.read(&format!("out/{name}")));
    let before = report();
    let spinner = repository().join("tests/cases/bad/zero-time-requeue.toml");
    assert_eq!(desk.run(&["run", spinner.to_str().unwrap(), "--out", "out"]).status, 3);

    let long = ["run", "small.toml", "--out", "out", "--set", "duration=3000d", "--trace", "trace.jsonl"];
    let mut child = Command::new(env!("CARGO_BIN_EXE_queuelab")).current_dir(desk.path("")).args(long).spawn().unwrap();
    while !desk.path("trace.jsonl").metadata().is_ok_and(|trace| trace.len() > 0) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(report() == before);
}

#[test]
fn a_trace_replaces_only_a_trace() {
    let desk = Desk::new();
    desk.write("small.toml", SMALL).write("rates.csv", "0,1\n1,2\n");
    desk.run(&["run", "small.toml", "--trace", "rates.csv"]).assert_refused(&["not a trace"]);
    assert_eq!(desk.read("rates.csv"), "0,1\n1,2\n");
    for _ in 0..2 {
        assert_eq!(desk.run(&["run", "small.toml", "--json", "--trace", "trace.jsonl"]).status, 0);
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_status() {
    let desk = Desk::new();
    desk.write("small.toml", SMALL).write("flat.csv", "0,0\n1,0\n2,0\n3,0\n4,0\n");
    desk.write("broker.json", r#"{ "queues": [{ "name": "jobs" }] }"#);
    for (status, line) in [
        (0, "run small.toml"),
        (0, "run small.toml --json"),
        (0, "sweep small.toml --vary consumer.worker.instances=1,2"),
        (0, "plan small.toml --min consumer.worker.instances=1..2 --set expect=total.succeeded>5"),
        (0, "fit small.toml --observed queue.jobs.ready=flat.csv --free consumer.worker.instances=1..2"),
        (0, "check small.toml"),
        (0, "import broker.json"),
        (0, "example"),
        (0, "--help"),
        (2, "run missing.toml"),
        (2, "live missing.toml"),
        (2, "nonsense"),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_queuelab"));
        command.current_dir(desk.path("")).args(line.split(' ')).stdin(Stdio::null());
        let ended = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    }
}

#[test]
fn a_study_too_large_to_hold_is_refused() {
    let wide = SMALL.replace("[queue.jobs]", "[queue.jobs]\nshards = 5000");
    on_text("sweep", wide.clone(), &["--vary", "seed=1..1000"]).assert_refused(&["limit of 5,000,000 results"]);
    run_text(wide, &["--runs", "10000"]).assert_refused(&["limit of 300,000,000 values"]);
}

#[test]
fn a_trace_gets_its_folder() {
    let desk = Desk::new();
    assert_eq!(desk.run_with_input(&["run", "-", "--trace", "new/folder/trace.jsonl"], SMALL).status, 0);
    assert!(desk.read("new/folder/trace.jsonl").contains("succeed"));
}

/// On one thread the points run in order. The trace shows that the first has finished, and the second takes days.
#[cfg(unix)]
#[test]
fn an_interrupted_sweep_keeps_its_finished_points() {
    let desk = Desk::new();
    desk.write("s.toml", SMALL);
    let sweep = ["sweep", "s.toml", "--vary", "duration=1s,3000d", "--jobs", "1", "--trace", "t.jsonl", "--out", "out"];
    let mut command = Command::new(env!("CARGO_BIN_EXE_queuelab"));
    let mut child = command.current_dir(desk.path("")).args(sweep).stdout(std::process::Stdio::null()).spawn().unwrap();
    while !desk.path("t.jsonl").metadata().is_ok_and(|file| file.len() > 0) {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(3));
    let json: serde_json::Value = serde_json::from_str(&desk.read("out/results.json")).unwrap();
    assert_eq!(
        (&json["variants"][0]["results"]["total"]["succeeded"], &json["unfinished_points"]),
        (&10.into(), &1.into())
    );
    assert!(desk.read("out/report.html").contains("interrupted"));
}
