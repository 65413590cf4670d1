//! A random RabbitMQ scenario whose traffic and faults end, and whose every queue has a consumer.

use toml::{Table, Value};

use super::{Generated, QUEUES};

const MENDED_AT: &str = "62s";

pub fn generate(seed: u64) -> Generated {
    // Messages that are never settled, or never fill a batch, rightly stay for ever.
    let text = super::generate(seed).text.replace("'forget'", "'requeue'").replace("wait='unlimited'", "wait='1s'");
    // These faults stay with a message after their event has ended.
    let text = text.replace("c0.missed_acks", "c0.failure").replace("producer.p0.poison", "consumer.c0.poison");
    let lasting = ["poison", "missed_acks"];
    let lines = text.lines().filter(|line| !lasting.iter().any(|key| line.starts_with(key)));
    let mut settings: Table = Vec::from_iter(lines).join("\n").parse().unwrap();
    settings.insert("interval".into(), "1m".into());
    let end = std::mem::replace(&mut settings["duration"], "12m".into());
    let mut cure =
        String::from("broker.memory_limit='unlimited'\nservice.s={failure=0, latency='1ms', rate_limit='unlimited'}\n");
    for (name, producer) in tables(&mut settings, "producer") {
        producer.entry("stop").or_insert(end.clone());
        // What can never be routed is sent again for ever, which would only lengthen the trace.
        cure.extend(producer.contains_key("resend").then(|| format!("producer.{name}.resend='2m'\n")));
    }
    for (name, _) in tables(&mut settings, "consumer") {
        cure += &format!("consumer.{name}={{failure=0, processing='1ms'}}\n");
    }
    // 4.3 enforces even a timeout that is shorter than the round trip, so that no ack ever arrives in time.
    if settings["broker"]["version"].as_str() == Some("4.3") {
        cure += "broker.consumer_timeout='30m'\n";
    }
    for (_, event) in tables(&mut settings, "event") {
        if event.contains_key("every") {
            event.insert("until".into(), end.clone());
        }
        if !event.contains_key("purge") && !event.contains_key("deploy") {
            event.entry("for").or_insert("1s".into());
        }
    }
    let mut text = format!("{settings}\n[event.mended]\nat='{MENDED_AT}'\n[event.mended.set]\n{cure}");
    for (index, queue) in QUEUES.iter().enumerate() {
        text += &format!("[consumer.last{index}]\nfrom={queue}\nprefetch=5\ninstances=0\n");
        text += &format!("[event.last{index}]\nat='{MENDED_AT}'\nset.consumer.last{index}.instances=1\n");
    }
    Generated { settings: text.parse().unwrap(), text }
}

fn tables<'a>(settings: &'a mut Table, section: &str) -> impl Iterator<Item = (&'a String, &'a mut Table)> {
    let named = settings.get_mut(section).and_then(Value::as_table_mut).into_iter().flatten();
    named.map(|(name, table)| (name, table.as_table_mut().unwrap()))
}
