//! Files as people save and mistype them.

use crate::support::*;

#[test]
fn what_a_log_broker_lacks_is_refused() {
    let on = |kind: &str, addition: &str| {
        let start = "duration='1s'\ntopic.t.partitions=2\nproducer.m={to='t', count=1}";
        format!("{start}\nbroker.kind='{kind}'\n[consumer.c]\nfrom='t'\n{addition}")
    };
    for (kind, addition, words) in [
        ("kafka", "prefetch=1", "no such setting"),
        ("kafka", "orderly=true", "no such setting"),
        ("kafka", "on_failure='forget'", "on_failure"),
        ("kafka", "batch={size=5, wait='unlimited'}", "for ever"),
        ("kafka", "[event.e]\nat=0\nset.topic.t.partitions=1", "only be added"),
        ("kafka", "[event.e]\nat=0\nrestart='power-loss'", "on disk"),
        ("rocketmq", "auto_ack=true", "no such setting"),
        ("rocketmq", "commit='auto'", "no such setting"),
        ("rocketmq", "retry={attempts=2, via='retry-topics'}", "no such way"),
        ("rocketmq", "orderly=true\nconsume_timeout='1m'", "no timeout"),
    ] {
        run_text(on(kind, addition), &[]).assert_refused(&[words]);
    }
    for kind in ["kafka", "rocketmq"] {
        on_text("live", on(kind, ""), &["--url", "amqp://127.0.0.1:0"]).assert_refused(&["is for RabbitMQ"]);
    }
}

#[test]
fn encodings_line_ends_and_letter_case_change_nothing() {
    let clean = run_text(SMALL, &[]).results();
    let utf16: Vec<u8> = format!("\u{feff}{SMALL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let shouted =
        SMALL.replace("[queue", "[Queue").replace("rate", "RATE").replace("/s", " / S").replace("const", "Const");
    for text in [format!("\u{feff}{SMALL}").into_bytes(), SMALL.replace('\n', "\r\n").into(), utf16, shouted.into()] {
        assert_eq!(run_text(text, &[]).results(), clean);
    }
    run_text(b"name = \"\xb6\xa9\xb5\xa5\"".to_vec(), &[]).assert_refused(&["UTF-8"]);
}

#[test]
fn errors_show_the_line_the_cause_and_the_fix() {
    let cases: &[(&str, &[&str])] = &[
        ("threds = 2", &[":11:1", "did you mean `threads`"]),
        ("failure = 5", &["ambiguous", "\"5%\""]),
        ("calls = [{ service = \"db\", timeout = 30 }]\n[service.db]", &["no unit", "\"30s\""]),
        ("calls = [{ service = \"db\" }]", &["no service named `db`", "[service.db]"]),
        ("warmup = \"1s\"", &["top of the file"]),
        ("retry = { attempts = 3 }", &["retry.via", "delay-tiers"]),
        ("retry = { attempts = 3, via = \"republish\", base = \"1s\" }", &["retry.base", "no effect"]),
        ("[queue.other]\nx-message-ttl = 30000", &["ttl = \"30s\""]),
        ("[queue.other]\ndelivery_limit = 3", &["quorum"]),
        ("[queue.other]\nttl = 30s", &["quotes"]),
        ("[event.e]\nat = \"1s\"\nset.queue.jobs.type = \"quorum\"", &["cannot set `queue.jobs.type`", "max_length"]),
        ("[event.e]\nat = \"1s\"\nset.consumer.worker.failure = \"200%\"", &[":13:", "share"]),
        ("[variant.v]\nunset = [\"consumer.worker.procesing\"]", &["did you mean `processing`", "variant `v`"]),
        ("[variant.v]\nexpect = [\"consumer.worker.out_of_order == 0\"]", &["no message has a key"]),
        ("[variant.v]\nexpect = [\"total.lost >= 0\"]", &["cannot fail"]),
        ("[variant.v]\nexpect = [\"total.latency < 1s\"]", &["p99"]),
    ];
    for (addition, words) in cases {
        run_text(format!("{SMALL}{addition}"), &[]).assert_refused(words);
    }
    run_text(SMALL.replace("prefetch = 1", ""), &[]).assert_refused(&["prefetch", "required"]);
    run_text(SMALL, &["--set", "queue.jbos.ttl=1s"]).assert_refused(&["did you mean `jobs`"]);
}
