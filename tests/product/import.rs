//! `import`, and the placeholders that it leaves.

use serde_json::{Value, json};

use crate::support::*;

const ONE_QUEUE: &str = r#"{ "rabbit_version": "4.2.5", "queues": [{ "name": "jobs" }] }"#;

fn import(definitions: &Value, options: &[&str]) -> Ran {
    Desk::new().run_with_input(&[&["import", "-"], options].concat(), definitions.to_string())
}

fn with_spring(file: &str, text: &str, options: &[&str]) -> Ran {
    Desk::new().write(file, text).run_with_input(&[&["import", "-", file], options].concat(), ONE_QUEUE)
}

fn names(section: &Value) -> Vec<&str> {
    section.as_object().unwrap().keys().map(String::as_str).collect()
}

fn bound(source: &str, kind: &str, destination: &str, key: &str) -> Value {
    json!({ "source": source, "destination_type": kind, "destination": destination, "routing_key": key })
}

#[test]
fn policies_resolve_as_on_the_broker() {
    let queue = |name, kind| {
        json!({ "name": name, "arguments": { "x-queue-type": kind, "x-max-length": 50, "x-message-ttl": 1000,
            "x-overflow": "drop-head", "x-dead-letter-exchange": "amq.fanout", "x-delivery-limit": -1 } })
    };
    let file = json!({
        "rabbit_version": "3.8.6.gad0c0bd",
        "queues": [queue("classic", "classic"), queue("quorum", "quorum"), { "name": "spared" }],
        "policies": [
            { "name": "low", "pattern": "^(?!spared)", "definition": { "max-length": 20, "message-ttl": 2000,
                "overflow": "reject-publish", "dead-letter-exchange": "other", "expires": 60000 } },
            { "name": "high", "pattern": "^[cq]", "priority": 9,
                "definition": { "delivery-limit": 3, "max-length": 10, "overflow": "reject-publish" } },
        ],
        "parameters": [{ "component": "operator_policy", "name": "cap",
            "value": { "pattern": "^[cq]", "apply-to": "queues", "definition": { "max-length": 15 } } }],
    });
    let made = imported(&import(&file, &[]));
    assert_eq!(made["broker"]["version"], "3.13");
    let expected = json!({
        "classic": { "type": "classic", "dead_letter_exchange": "amq.fanout", "ttl": "1s", "expires": "1m",
            "max_length": 15, "overflow": "drop-head" },
        "quorum": { "type": "quorum", "dead_letter_exchange": "amq.fanout", "ttl": "1s", "max_length": 10,
            "overflow": "reject-publish", "delivery_limit": 3 },
        "spared": { "type": "classic" },
    });
    assert_eq!(made["queue"], expected);
}

#[test]
fn traffic_enters_by_the_real_exchanges_and_spares_delay_and_dead_letter_queues() {
    let file = json!({
        "exchanges": [{ "name": "work", "type": "fanout", "internal": true }],
        "queues": [
            { "name": "work", "arguments": { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "nap" } },
            { "name": "nap", "arguments": { "x-dead-letter-exchange": "work", "x-message-ttl": 500 } },
            { "name": "mail", "arguments": { "x-dead-letter-exchange": "amq.direct", "x-message-ttl": 500 } },
            { "name": "grave" },
        ],
        "bindings": [bound("amq.topic", "exchange", "work", "job.*.#"), bound("work", "queue", "work", ""),
            bound("amq.direct", "queue", "grave", "mail")],
    });
    let ran = import(&file, &[]);
    let made = imported(&ran);
    assert_eq!(names(&made["consumer"]), ["mail", "work"]);
    assert_eq!(made["producer"]["work"]["exchange"], "amq.topic");
    let queues = &run_text(ran.out, &["--set", "consumer.mail.instances=0"]).results()["queue"];
    assert!(["work", "grave"].iter().all(|name| queues[name]["entered"].as_u64() > Some(400)), "{queues}");
}

#[test]
fn several_vhosts_need_a_choice() {
    let file = json!({
        "vhosts": [{ "name": "a", "metadata": { "default_queue_type": "quorum" } }, { "name": "b", "default_queue_type": "undefined" }],
        "queues": [{ "name": "x", "vhost": "a" }, { "name": "y", "vhost": "b" }],
    });
    import(&file, &[]).assert_refused(&["`a`, `b`", "--vhost"]);
    import(&file, &["--vhost", "c"]).assert_refused(&["`a`, `b`"]);
    assert_eq!(imported(&import(&file, &["--vhost", "a"]))["queue"], json!({ "x": { "type": "quorum" } }));
    assert_eq!(imported(&import(&file, &["--vhost", "b"]))["queue"], json!({ "y": { "type": "classic" } }));
}

#[test]
fn what_is_missing_or_not_modelled_is_listed_and_names_stay_text() {
    let name = "a\"\n[queue.extra]\r\u{1b}[31m\u{7f}'''\\ 订单";
    let file = json!({
        "queues": [{ "name": name, "arguments": { "x-dead-letter-exchange": "gone", "x-queue-mode": "lazy" } },
            { "name": "log", "arguments": { "x-queue-type": "stream" } }],
        "bindings": [bound("amq.direct", "queue", "absent", "k"), bound("amq.direct", "queue", name, name)],
    });
    let ran = import(&file, &[]);
    let made = imported(&ran);
    assert_eq!(names(&made["queue"]), [name]);
    assert_eq!(made["producer"][name]["routing_key"], name);
    assert_eq!(made["exchange"]["gone"], json!({}));
    for ignored in ["the stream `log`", "`x-queue-mode`", "the queue `absent`"] {
        assert!(ran.out.lines().any(|line| line.starts_with("# - ") && line.contains(ignored)), "{}", ran.out);
    }
    assert_eq!(names(&on_text("check", ran.out, &[]).json()["placeholders"]).len(), 5);
}

#[test]
fn no_login_reaches_the_output_or_an_error() {
    let uri = "amqp://alice:hunter2@example.com";
    let file = json!({
        "users": [{ "name": "alice", "password_hash": "hunter2" }],
        "parameters": [{ "component": "shovel", "name": "move", "value": { "src-uri": uri } }],
        "queues": [{ "name": format!("from {uri}"), "arguments": { "x-token": "hunter2" } }],
    });
    let runs = [
        (0, import(&file, &[])),
        (0, import(&json!({ "queues": [{ "name": "amqp://alice:it's-hunter2@example.com" }] }), &[])),
        (2, import(&json!({ "queues": "hunter2" }), &[])),
        (2, Desk::new().run_with_input(&["import", "-"], r#"{ "users": [{ "password": "hunter2" oops"#)),
        (0, with_spring("a.yml", "spring.rabbitmq: { username: alice, password: hunter2 }", &[])),
        (2, with_spring("a.yml", "spring:\n  password: *hunter2\n", &[])),
        (2, with_spring("a.properties", "key=hunter2\nspring.rabbitmq.listener.simple.prefetch=${key}", &[])),
    ];
    for (status, ran) in runs {
        let all = ran.out + &ran.err;
        assert!(ran.status == status && !all.contains("hunter2") && !all.contains("alice"), "{all}");
    }
}

#[test]
fn yaml_and_properties_give_the_same_consumer() {
    let yaml = "version: @project.version@\nspring.rabbitmq.listener:\n  simple:\n    concurrency: ${N:2}\n    \
        maxConcurrency: 8\n    prefetch: 5\n    batch-size: 20\n    consumer-batch-enabled: true\n    \
        default-requeue-rejected: false\n---\nspring.config.activate.on-profile: test\n\
        spring.rabbitmq.listener.simple.concurrency: 7\n";
    let lines = [
        "concurrency=2",
        "max-concurrency: 8",
        "prefetch=${P:${Q:5}}",
        "batchSize=20",
        "consumer-batch-enabled=true",
        "default-requeue-rejected=false",
        "acknowledge-mode=${MODE:}",
    ];
    let properties = lines.map(|line| format!("spring.rabbitmq.listener.simple.{line}\n")).concat();
    let expected = json!({ "from": "jobs", "processing": "10ms", "instances": 2, "prefetch": 20, "on_failure": "reject",
        "autoscale": { "kind": "spring", "max": 8 }, "batch": { "size": 20, "wait": "1s" } });
    assert_eq!(imported(&with_spring("a.yml", yaml, &[]))["consumer"]["jobs"], expected);
    assert_eq!(imported(&with_spring("a.properties", &properties, &[]))["consumer"]["jobs"], expected);
}

#[test]
fn each_boot_counts_retries_its_own_way() {
    let retrying = |more: &str, options| {
        let text = format!("spring.rabbitmq.listener.simple.retry: {{ enabled: true, initial-interval: 250, {more} }}");
        with_spring("a.yml", &text, options)
    };
    let retry = |more, options| imported(&retrying(more, options))["consumer"]["jobs"]["retry"].take();
    let expected = json!({ "attempts": 5, "via": "sleep", "base": "250ms", "multiplier": 1.0, "cap": "10s" });
    assert_eq!(retry("max-attempts: 5", &[]), expected);
    assert_eq!(retry("max-retries: 5", &[])["attempts"], 6);
    assert_eq!(retry("max-attempts: 9", &["--boot", "4"])["attempts"], 4);
    assert_eq!(retry("", &["--boot", "3"])["attempts"], 3);
    retrying("", &[]).assert_refused(&["--boot"]);
}

#[test]
fn ack_modes_and_values_that_only_the_environment_has() {
    let made = |line| imported(&with_spring("a.properties", &format!("spring.rabbitmq.listener.simple.{line}"), &[]));
    assert_eq!(made("acknowledge-mode=NONE")["consumer"]["jobs"]["auto_ack"], true);
    assert_eq!(made("acknowledge-mode=auto")["consumer"]["jobs"]["on_failure"], "requeue");
    assert_eq!(made("prefetch=${PREFETCH}")["placeholders"]["consumer.jobs.prefetch"], 250);
}

#[test]
fn every_report_names_a_placeholder_until_it_changes() {
    let desk = Desk::new();
    let table = "[placeholders]\n\"producer.app.rate\" = \"10/s\"\n\"producer.gone.rate\" = \"10/s\"\n";
    desk.write("s.toml", format!("{SMALL}{table}[variant.known]\nset.producer.app.rate = \"20/s\"\n"));
    let shown = desk.run(&["run", "s.toml", "--out", "out"]).out;
    for report in [shown, desk.read("out/report.html"), desk.read("out/report.md")] {
        assert!(report.contains("The results of base rest on 1 placeholder"), "{report}");
    }
    let results: Value = serde_json::from_str(&desk.read("out/results.json")).unwrap();
    assert_eq!(results["rests_on_placeholders"], true);
    assert_eq!(names(&results["variants"][0]["placeholders"]), ["producer.app.rate"]);
    assert_eq!(results["variants"][1]["placeholders"], json!({}));
    assert!(desk.run(&["check", "s.toml"]).out.contains("1 placeholder: producer.app.rate"));
    assert!(!desk.run(&["run", "s.toml", "--set", "producer.app.rate=5/s"]).out.contains("placeholder"));
}

#[test]
fn a_profile_may_be_an_expression() {
    for (profile, prefetch) in [("prod | test", 7), ("prod & !test", 7), ("prod & test", 250), ("!(test | prod)", 250)]
    {
        let yaml = format!(
            "spring.profiles.active: prod\n---\nspring.config.activate.on-profile: '{profile}'\n\
            spring.rabbitmq.listener.simple.prefetch: 7\n"
        );
        assert_eq!(imported(&with_spring("a.yml", &yaml, &[]))["consumer"]["jobs"]["prefetch"], prefetch, "{profile}");
    }
}

#[test]
fn a_pattern_that_backtracks_is_refused() {
    let policy = json!({ "name": "slow", "pattern": "^(a|a)*\\1b$", "definition": {} });
    import(&json!({ "queues": [{ "name": "a".repeat(16) }], "policies": [policy] }), &[]).assert_refused(&["`slow`"]);
}

fn import_inputs(names: &[&str], options: &[&str]) -> Ran {
    let files = Vec::from_iter(names.iter().map(|name| input(name)));
    Desk::new().run(&Vec::from_iter(
        ["import"].into_iter().chain(files.iter().map(String::as_str)).chain(options.iter().copied()),
    ))
}

fn consumer(files: &[&str], options: &[&str]) -> Value {
    imported(&import_inputs(&[&["one-queue.json"], files].concat(), options))["consumer"]["q"].take()
}

#[test]
fn only_the_file_of_an_active_profile_loads_and_it_wins() {
    let [plain, prod, test] =
        ["profiles/application.yml", "profiles/application-prod.yml", "profiles/application-test.yml"];
    let read = |files: &[&str], options| {
        let consumer = consumer(files, options);
        json!([consumer["instances"], consumer["prefetch"], consumer["auto_ack"]])
    };
    assert_eq!(read(&[prod, test, plain], &[]), json!([16, 250, null]));
    assert_eq!(read(&[plain, test, prod], &["--profile", "test"]), json!([1, 1, true]));
    assert_eq!(read(&[prod], &[]), json!([16, 250, null]));
    import_inputs(&["one-queue.json", prod, test], &[]).assert_refused(&["--profile"]);
    import_inputs(&["one-queue.json", plain, prod], &["--profile", "prd"]).assert_refused(&["`prod`"]);
}

#[test]
fn spring_files_mean_what_they_mean_to_spring() {
    for (file, key, expected) in [
        ("cloud-stream.yml", "/instances", json!(8)),
        ("cloud-stream.yml", "/prefetch", json!(5)),
        ("cloud-stream.yml", "/on_failure", json!("reject")),
        ("cloud-platform.yml", "/instances", json!(2)),
        ("comment-rule.properties", "/instances", json!(8)),
        ("profile-group.yml", "/instances", json!(16)),
        ("multiplier-zero.properties", "/retry/multiplier", json!(1.0)),
        ("latin1.properties", "/prefetch", json!(5)),
        ("max-attempts-int-max.properties", "/retry/attempts", json!("unlimited")),
    ] {
        assert_eq!(consumer(&[file], &[]).pointer(key), Some(&expected), "{file}");
    }
}

#[test]
fn exports_mean_what_they_mean_to_the_broker() {
    for (file, key, expected) in [
        ("internal-dlx.json", "/queue/orders.failed/bind", json!([{ "exchange": "orders.dlx", "key": "o" }])),
        ("internal-dlx.json", r#"/placeholders/exchange."orders.dlx".type"#, json!("direct")),
        ("legacy-classic-in-quorum-vhost.json", "/queue/old", json!({ "type": "classic", "max_priority": 10 })),
        ("leader-locator-3.13.json", "/queue/q", json!({ "type": "classic" })),
        ("timeout-and-delayed-retry.json", "/broker/consumer_timeout", json!("2m")),
        ("timeout-and-delayed-retry.json", "/queue/q/delayed_retry", json!({ "min": "5s", "max": "1m" })),
        ("operator-policy-pairs.json", "/queue/work/max_length", json!(5000)),
        ("pcre-pattern.json", "/queue/q/max_length", json!(5)),
    ] {
        assert_eq!(imported(&import_inputs(&[file], &[])).pointer(key), Some(&expected), "{file}");
    }
}
