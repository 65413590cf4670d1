//! The terminal, Markdown and JSON output of known runs, pinned. If a change is meant to alter them, run
//! `INSTA_UPDATE=always cargo test --test snapshots` and read the difference.

use std::process::Command;

fn assert_unchanged(name: &str, arguments: &str) {
    let out = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_queuelab"));
    command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments.split(' ')).arg("--out").arg(out.path());
    let output = command.env("NO_COLOR", "1").output().unwrap();
    let terminal = String::from_utf8(output.stdout).unwrap();
    let (terminal, _) =
        terminal.split_once("\nReport: ").unwrap_or_else(|| panic!("{:?}", String::from_utf8(output.stderr)));
    let file = |name| std::fs::read_to_string(out.path().join(name)).unwrap();
    insta::with_settings!({ snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(format!("{name}.txt"), terminal);
        insta::assert_snapshot!(format!("{name}.md"), file("report.md"));
        insta::assert_snapshot!(format!("{name}.json"), file("results.json"));
    });
}

macro_rules! snapshots {
    ($($name:ident: $arguments:literal,)*) => {
        $(#[test] fn $name() { assert_unchanged(stringify!($name), $arguments) })*
    };
}

snapshots! {
    known: "run tests/snapshots/known.toml --verbose",
    three_brokers: "run scenarios/three-brokers.toml",
    retry_storm: "run scenarios/retry-storm.toml --variant base --runs 1",
    autoscalers: "run scenarios/autoscalers.toml",
    delay_restart: "run scenarios/delay-restart.toml --variant base",
    every_hop: "run scenarios/every-hop.toml --variant base",
    resharding: "run scenarios/resharding.toml --variant base",
    kafka_slow_batch: "run scenarios/kafka-slow-batch.toml",
    kafka_format_change: "run scenarios/kafka-format-change.toml",
    kafka_rewind: "run scenarios/kafka-rewind.toml --variant base",
    rocketmq_orderly: "run scenarios/rocketmq-orderly.toml",
    rocketmq_outage: "run scenarios/rocketmq-outage.toml --variant base",
    plan: "plan tests/cases/answers/plan-full-load.toml --min consumer.c.instances=9..12",
}
