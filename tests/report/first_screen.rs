//! What a reader sees first, on real runs.

use assert_cmd::cargo::cargo_bin_cmd;

use super::*;

/// The terminal's text, and the report's files.
fn run(arguments: &str, input: &str) -> (String, BTreeMap<String, String>) {
    let dir = tempdir().unwrap();
    let mut command = cargo_bin_cmd!("queuelab");
    let output = command.args(arguments.split(' ')).arg("--out").arg(dir.path()).write_stdin(input).output().unwrap();
    assert!(output.stderr.is_empty(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), files(dir.path()))
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn five_variants_fit_one_screen_that_leads_with_the_damage() {
    let (text, files) = run("run scenarios/retry-storm.toml", "");
    assert!(text.lines().count() <= 40 && text.lines().all(|line| line.width() <= 100), "{text}");
    let said = on_one_line(&text);
    assert!(said.contains("88.3% of the messages are dead-lettered, because the retries of `workers`"), "{text}");
    // The budget is fastest, but only because it parks messages.
    assert!(said.contains("Use the variant `full_jitter`") && said.contains("in this one run: `jitter_30`"), "{text}");
    let markdown = &files["report.md"];
    assert_eq!(markdown.matches("answered no call. In the whole run").count(), 1);
    assert!(markdown.contains("8.64%") && !markdown.contains("8.35%"));
}

const JOBS: &str = "duration = '20s'\nqueue.q = {}\nproducer.p = { to = 'q', rate = 100 }
consumer.c = { from = 'q', prefetch = 1, processing = '5ms' }\n";

#[test]
fn a_healthy_run_with_no_expectations_still_has_an_answer() {
    let (text, files) = run("run - --runs 3 --set producer.p.rate=2", JOBS);
    assert!(text.lines().nth(1).unwrap().starts_with("The system keeps up"), "{text}");
    let fractional = regex::Regex::new(r"[0-9]\.[0-9]+ (messages|created|entered|attempts)\b").unwrap();
    assert!(!fractional.is_match(&files["report.html"]), "{:?}", fractional.find(&files["report.html"]));
}

#[test]
fn a_plan_charts_the_condition_that_decided_it() {
    let scenario = format!("expect = ['total.lost == 0', 'total.latency.p99 < 1s']\n{JOBS}");
    let (_, files) = run("plan - --set consumer.c.processing=25ms --min consumer.c.instances=1..6", &scenario);
    assert!(files["charts/plan.svg"].contains("total.latency.p99") && !files["charts/plan.svg"].contains("total.lost"));
}

#[test]
fn the_quiet_queue_that_a_finding_names_is_drawn_and_every_consumer_has_a_row() {
    let busy = |n| {
        format!(
            "queue.b{n} = {{}}\nproducer.b{n} = {{ to = 'b{n}', rate = 300 }}\nconsumer.w{n} = {{ from = 'b{n}', prefetch = 9 }}\n"
        )
    };
    let (_, files) = run(
        "run - --set consumer.c.processing=50ms",
        &(0..12).map(busy).fold(JOBS.into(), |all: String, one| all + &one),
    );
    let drawn = labels(&files["charts/topology.svg"]);
    assert!(["q", "c"].iter().all(|name| drawn.contains(&name.to_string())), "{drawn:?}");
    let table = files["report.md"].split_once("### Each consumer").unwrap().1.split("###").next().unwrap();
    assert_eq!(table.matches("\n| w").count(), 12);
}

#[test]
fn a_variant_with_less_load_or_no_fault_is_no_remedy() {
    let troubled = format!(
        "{JOBS}event.outage = {{ at = '2s', for = '15s', crash = 'consumer.c' }}
variant.calm.unset = ['event.outage']
variant.short.set.event.outage.for = '1s'
variant.idle.set.producer.p.rate = 0.1\n"
    );
    let (text, _) = run("run - --runs 2 --set duration=18s", &troubled);
    assert!(!text.contains("the variant") && !text.contains("The variant"), "{text}");
    let (text, _) = run(
        "run - --runs 2 --set duration=18s",
        &(troubled + "variant.more.set.consumer.c.threads = 30\nvariant.more.set.consumer.c.prefetch = 30"),
    );
    assert!(text.contains("variant `more`"), "{text}");
    assert!(text.contains("  --set consumer.c.threads=30 --set consumer.c.prefetch=30\n"), "{text}");
}

#[test]
fn a_doubtful_pass_leads_with_its_chance_and_its_inputs() {
    let scenario = format!("expect = ['total.latency.p99 < 1s']\nuncertain.'consumer.c.processing' = '90%'\n{JOBS}");
    let (text, files) = run("run - --set consumer.c.processing=7ms", &scenario);
    assert!(on_one_line(&text).contains("The target is met at the stated values, but the chance is only"), "{text}");
    let first_chart = files["report.html"].split("data-chart=").nth(1).unwrap();
    assert!(first_chart.starts_with("\"uncertain\""));
}

#[test]
fn curing_a_described_incident_is_no_missed_target() {
    let (text, _) = run("run scenarios/backlog.toml --variant base --set consumer.workers.instances=12", "");
    assert!(text.lines().nth(1).unwrap().starts_with("The system keeps up"), "{text}");
    assert!(on_one_line(&text).contains("describes another incident"), "{text}");
}

#[test]
fn an_autoscaler_that_is_late_needs_a_higher_floor_and_one_that_is_full_a_higher_ceiling() {
    let scenario = "duration = '3m'\nqueue.q = {}\nproducer.p = { to = 'q', rate = 20 }
consumer.c = { from = 'q', prefetch = 1, processing = '30ms', autoscale = { max = 30, target = 20, startup = '40s' } }
event.surge = { at = '30s', set.producer.p.rate = 100 }";
    let (late, _) = run("run -", scenario);
    assert!(late.contains("Keep more instances running"), "{late}");
    let (full, _) = run("run - --set consumer.c.autoscale.max=2 --set consumer.c.autoscale.startup=1s", scenario);
    assert!(full.contains("Let the autoscaler add more instances"), "{full}");
}

#[test]
fn a_loss_is_blamed_only_on_what_led_to_it() {
    let rejects = "consumer.c = { from = 'q', prefetch = 1, processing = '5ms', on_failure = 'reject', calls = [{ service = 'db' }] }
        duration = '2m'\nqueue.q = {}\nproducer.p = { to = 'q', rate = 100 }\nservice.db.latency = '1ms'
        event.e = { at = '60s', for = '20s' }\n";
    let (steady, slow) = ("service.db.failure=20%", "event.e.set.consumer.c.processing=50ms");
    let rejected = "lost, because failed messages are rejected";
    for (settings, cause) in [
        (vec![steady, slow], rejected),
        (vec![steady, "event.e.set.service.db.latency=50ms"], rejected),
        (vec!["service.db.failure=0.1%", "event.e.set.service.db.state=down"], "lost, because the service `db` stops"),
        (vec![slow, "queue.q.ttl=2s"], "lost, because the handler of `c` becomes slower"),
        (vec![steady, slow, "queue.dlq={}", "queue.q.dead_letter=dlq"], "dead-lettered, because healthy messages fail"),
    ] {
        let (text, _) = run(&format!("run - --set {}", settings.join(" --set ")), rejects);
        assert!(on_one_line(&text).contains(cause), "{settings:?}\n{text}");
    }
}

#[test]
fn the_first_advice_lessens_what_the_verdict_is_about() {
    for (scenario, variant, result) in [
        ("backlog", "slow_db_scaled", "backlog_max"),
        ("bad-release", "already_done", "duplicates"),
        ("every-hop", "base", "lost"),
        ("every-hop", "manual_ack", "lost"),
        ("every-hop", "and_quorum", "lost"),
        ("kafka-format-change", "spring_default", "lost"),
        ("kafka-rewind", "rewind", "duplicates"),
        ("kafka-rewind", "short_memory", "duplicates"),
        ("kafka-rolling-deploy", "cooperative", "backlog_max"),
        ("replay-flood", "base", "parked"),
        ("retry-policies", "base", "parked"),
        ("retry-policies", "budget", "parked"),
    ] {
        let measure = |options: Vec<String>| {
            let (dir, file) = (tempdir().unwrap(), format!("scenarios/{scenario}.toml"));
            let mut command = cargo_bin_cmd!("queuelab");
            let output =
                command.args(["run", &file, "--variant", variant, "--out"]).arg(dir.path()).args(options).output();
            let json: serde_json::Value = serde_json::from_str(&files(dir.path())["results.json"]).unwrap();
            (
                String::from_utf8(output.unwrap().stdout).unwrap(),
                json["variants"][0]["results"]["total"][result].as_f64().unwrap(),
            )
        };
        let (text, before) = measure(Vec::new());
        let options = text.lines().find(|line| line.trim_start().starts_with("--set")).expect(&text);
        let after = measure(shlex::split(options).unwrap()).1;
        assert!(after < before / 2.0, "{scenario}, {variant}: {result} went from {before} to {after}\n{text}");
    }
}

#[test]
fn a_plan_that_only_catches_up_after_its_peak_says_so() {
    let peak = format!(
        "{JOBS}expect = ['total.latency.p99 < 5s']\nevent.peak = {{ at = '2s', for = '4s', set.producer.p.rate = 500 }}"
    );
    let warns = |range| {
        on_one_line(&run(&format!("plan - --min consumer.c.instances={range} --set consumer.c.prefetch=9"), &peak).0)
            .contains("a longer peak")
    };
    assert!(warns("2..8") && !warns("4..8"));
}
