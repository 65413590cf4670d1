//! Live mode against a consumer and a queue that are the user's own, on RabbitMQ.

#[path = "../../examples/service.rs"]
#[expect(dead_code, reason = "its `main`")]
mod service;

use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::*;
use lapin::{BasicProperties, Channel, Connection, ExchangeKind};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::*;

/// A queue of the user's.
struct Theirs {
    name: String,
    channel: Channel,
    _connection: Connection,
    runtime: Runtime,
}

impl Theirs {
    fn new(test: &str) -> Self {
        let (name, runtime) = (format!("{test}-{}", std::process::id()), Runtime::new().unwrap());
        let (connection, channel) = runtime.block_on(async {
            let connection = Connection::connect(&broker_url(), Default::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            channel
                .queue_declare(name.as_str().into(), QueueDeclareOptions::durable(), Default::default())
                .await
                .unwrap();
            (connection, channel)
        });
        Self { name, channel, _connection: connection, runtime }
    }

    fn scenario(&self, duration: &str, producer: &str, consumer: &str) -> Sandbox {
        let name = &self.name;
        Sandbox::new(&format!(
            "duration = '{duration}'\nqueue.{name}.existing = true\nproducer.p = {{ to = '{name}', {producer} }}\n\
             consumer.c = {{ from = '{name}', external = true, {consumer} }}"
        ))
    }

    /// Its ready messages, and its consumers.
    fn counts(&self) -> (u32, u32) {
        let options = QueueDeclareOptions { passive: true, ..Default::default() };
        let found = self.channel.queue_declare(self.name.as_str().into(), options, Default::default());
        self.runtime.block_on(found).map(|queue| (queue.message_count(), queue.consumer_count())).unwrap()
    }

    /// Starts a consumer that replies `replies(n)` times to its n-th message. Returns what it has had.
    fn consume(&self, exchange: &'static str, replies: fn(usize) -> usize) -> Arc<Mutex<Vec<Delivery>>> {
        let (channel, seen) = (self.channel.clone(), Arc::new(Mutex::new(Vec::new())));
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let subscribed = channel.basic_consume(self.name.as_str().into(), "".into(), options, Default::default());
        let (mut deliveries, kept) = (self.runtime.block_on(subscribed).unwrap(), seen.clone());
        self.runtime.spawn(async move {
            while let Some(Ok(delivery)) = deliveries.next().await {
                let count = replies(kept.lock().unwrap().len());
                for _ in 0..count {
                    let reply = channel.basic_publish(
                        exchange.into(),
                        "done".into(),
                        Default::default(),
                        &delivery.data,
                        Default::default(),
                    );
                    reply.await.unwrap();
                }
                kept.lock().unwrap().push(delivery);
            }
        });
        seen
    }
}

impl Drop for Theirs {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.channel.queue_delete(self.name.as_str().into(), Default::default()));
    }
}

fn live(sandbox: &Sandbox, more: &[&str]) -> Ran {
    sandbox.run(&[&["live", "scenario.toml", "--url", &broker_url()], more].concat())
}

fn results(ran: &Ran) -> Value {
    ran.json()["variants"][0]["results"].take()
}

#[test]
fn the_guide_shows_the_consumer_that_is_tested() {
    let serve = include_str!("../../examples/service.rs").split_once("pub async fn").unwrap().1;
    assert!(include_str!("../../docs/your-service.md").contains(serve));
}

#[test]
#[ignore = "needs a broker"]
fn quiet_the_guides_consumer_is_measured_and_modelled() {
    let theirs = Theirs::new("guide");
    let name = theirs.name.clone();
    theirs.runtime.spawn(async move { service::serve(&broker_url(), &name).await });
    eventually("the consumer", || (theirs.counts().1 == 1).then_some(()));
    let sandbox = theirs.scenario("6s", "rate = 20, arrivals = 'constant'", "replies = 'reply-to'");
    assert_is_measured_and_modelled(&sandbox, &broker_url());
    assert_eq!(theirs.counts(), (0, 1));
}

#[test]
#[ignore = "needs a broker"]
fn the_payload_arrives_and_missing_and_repeated_replies_are_counted() {
    let theirs = Theirs::new("payload");
    let seen = theirs.consume("amq.direct", |nth| [1, 0, 2, 1, 1][nth % 5]);
    let producer = "rate = 50, count = 20, keys = 1, body.file = 'bodies.jsonl', content_type = 'application/json', headers.trace = 't-{{id}}'";
    let sandbox = theirs.scenario("2s", producer, "replies = { exchange = 'amq.direct', key = 'done' }");
    std::fs::write(sandbox.path("bodies.jsonl"), "\u{feff}[\"{{id}}\", 1]\r\n\r\n[\"{{id}}\", {{key}}]\r\n").unwrap();
    let ran = live(&sandbox, &["--json"]);
    assert!(ran.err.contains(&format!("to the existing queue \"{}\"", theirs.name)), "{}", ran.err);
    let results = results(&ran);
    let found = ["succeeded", "unanswered", "duplicates", "utilization"].map(|key| &results["consumer"]["c"][key]);
    assert_eq!(json!([found, results["total"]["lost"]]), json!([[16, 4, 4, null], null]));
    for (nth, Delivery { data, properties, .. }) in seen.lock().unwrap().iter().enumerate() {
        let id = properties.correlation_id().as_ref().unwrap().as_str();
        assert_eq!(serde_json::from_slice::<Value>(data).unwrap(), json!([id, 1 - nth % 2]));
        assert_eq!(properties.content_type().as_ref().unwrap().as_str(), "application/json");
        let trace = properties.headers().as_ref().unwrap().inner().get("trace").unwrap();
        assert_eq!(trace.as_long_string().unwrap().to_string(), format!("t-{id}"));
    }
}

#[test]
#[ignore = "needs a broker"]
fn without_replies_it_reports_what_the_broker_shows() {
    let theirs = Theirs::new("silent");
    let (seen, exchange) = (theirs.consume("", |_| 0), &theirs.name);
    theirs.runtime.block_on(async {
        let (channel, name) = (&theirs.channel, || exchange.as_str().into());
        let options = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        channel.exchange_declare(name(), ExchangeKind::Fanout, options, Default::default()).await.unwrap();
        channel.queue_bind(name(), name(), "".into(), Default::default(), Default::default()).await.unwrap();
    });
    let sandbox = Sandbox::new(&format!(
        "duration = '2s'\nexchange.{exchange} = {{ type = 'fanout', existing = true }}\n\
         queue.{exchange} = {{ existing = true, bind = [{{ exchange = '{exchange}' }}] }}\n\
         producer.p = {{ exchange = '{exchange}', count = 40 }}\nconsumer.c = {{ from = '{exchange}', external = true }}"
    ));
    let results = results(&live(&sandbox, &["--json", "--out", "out"]));
    assert_eq!((results["queue"][exchange]["throughput"].as_f64(), seen.lock().unwrap().len()), (Some(20.0), 40));
    assert!(
        ["/succeeded", "/lost", "/latency/p99"].iter().all(|path| results["total"].pointer(path).unwrap().is_null())
    );
    // The exchange is a fanout, so a binding for replies also gets the run's own messages.
    let echoed =
        live(&sandbox, &["--json", "--set", &format!("consumer.c.replies={{exchange='{exchange}', key='done'}}")]);
    assert_eq!(echoed.json()["variants"][0]["results"]["consumer"]["c"]["unanswered"], 40);
    assert!(sandbox.read("out/report.md").contains("left the queue at 20/s"));
    live(&sandbox, &[]).ended(0, &["throughput", "mean wait"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_queue_with_no_consumer_gets_nothing_and_a_stuck_one_keeps_the_messages_of_others() {
    let theirs = Theirs::new("stuck");
    let (channel, name) = (&theirs.channel, || theirs.name.as_str().into());
    theirs.runtime.block_on(async {
        channel.confirm_select(Default::default()).await.unwrap();
        for body in [b"1", b"2", b"3"] {
            channel
                .basic_publish("".into(), name(), Default::default(), body, BasicProperties::default())
                .await
                .unwrap()
                .await
                .unwrap();
        }
    });
    let sandbox = theirs.scenario("1m", "rate = 1000", "prefetch = 1000");
    live(&sandbox, &[]).ended(2, &["has no consumer"]);
    live(&sandbox, &["--set", "consumer.c.replies={exchange='absent'}"]).ended(2, &["has no exchange `absent`"]);
    assert_eq!(theirs.counts(), (3, 0));

    let _stuck = theirs.runtime.block_on(async {
        channel.basic_qos(1, Default::default()).await.unwrap();
        channel.basic_consume(name(), "".into(), Default::default(), Default::default()).await.unwrap()
    });
    live(&sandbox, &["--max-backlog", "1MiB"]).ended(3, &["--max-backlog"]);
    assert!((1000..10_000).contains(&theirs.counts().0), "{:?}", theirs.counts());
    for body in [b"2", b"3"] {
        let got =
            theirs.runtime.block_on(channel.basic_get(name(), BasicGetOptions { no_ack: true })).unwrap().unwrap();
        assert_eq!((&got.data[..], got.redelivered), (&body[..], false));
    }
}

#[test]
fn what_cannot_be_measured_from_outside_is_refused_before_connecting() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("amqp://{}", port.local_addr().unwrap());
    let sandbox = Sandbox::new(
        "duration = '1s'\nqueue.q.existing = true\nproducer.p = { to = 'q', rate = 1 }\nconsumer.c = { from = 'q', external = true, prefetch = 1 }",
    );
    for (setting, words) in [
        ("queue.q.existing=false", "add `existing = true`"),
        ("consumer.c.external=false", "add `external = true`"),
        ("event.e={at=0, purge='q'}", "an event that does more than change the load"),
        ("expect=['total.latency.p99 < 1s']", "give the consumer `replies`"),
        ("consumer.c.replies={topic='t'}", "no topics"),
        ("producer.p={body='x', size=5}", "decides the size"),
    ] {
        sandbox.run(&["live", "scenario.toml", "--url", &url, "--set", setting]).ended(2, &[words]);
    }
}

#[test]
#[ignore = "needs a broker"]
fn ctrl_c_in_the_closing_wait_calls_nothing_unanswered() {
    let theirs = Theirs::new("closing");
    let _stuck = theirs.runtime.block_on(async {
        theirs.channel.basic_qos(1, Default::default()).await.unwrap();
        theirs
            .channel
            .basic_consume(theirs.name.as_str().into(), "".into(), Default::default(), Default::default())
            .await
            .unwrap()
    });
    let sandbox = theirs.scenario("100ms", "count = 20", "replies = 'reply-to'");
    let running = sandbox.start(&["live", "scenario.toml", "--url", &broker_url()]);
    eventually("the load", || (theirs.counts().0 == 19).then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(1));
    running.signal("INT");
    running.wait().ended(3, &["interrupted"]).never_said("never got a reply");
}

#[test]
#[ignore = "needs a broker"]
fn two_shards_add_up_to_the_offered_load() {
    let theirs = Theirs::new("shards");
    let seen = theirs.consume("amq.direct", |_| 1);
    let sandbox =
        theirs.scenario("4s", "rate = 100, count = 301", "replies = { exchange = 'amq.direct', key = 'done' }");
    let start = (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(3)).to_string();
    let part = |shard, out| {
        sandbox.start(&[
            "live",
            "scenario.toml",
            "--url",
            &broker_url(),
            "--start-at",
            &start,
            "--shard",
            shard,
            "--out",
            out,
        ])
    };
    for (running, sent) in [part("0/2", "a"), part("1/2", "b")].into_iter().zip(["sent 151", "sent 150"]) {
        running.wait().ended(0, &[sent]);
    }
    let merged = results(&sandbox.run(&["merge", "a", "b", "--json", "--out", "whole"]));
    assert_eq!((&merged["total"]["created"], &merged["total"]["succeeded"]), (&json!(301), &json!(301)));
    assert_eq!(seen.lock().unwrap().len(), 301);
    assert_eq!(merged["total"]["goodput"], 301.0 / 4.0);
    let throughput = merged["queue"][&theirs.name]["throughput"].as_f64().unwrap();
    assert!((70.0..80.0).contains(&throughput) && merged["total"]["latency"]["p50"].as_f64() < Some(0.1), "{merged:#}");

    live(&sandbox, &["--shard", "1/2", "--out", "late"]).ended(0, &[]);
    sandbox.run(&["merge", "a", "late"]).ended(2, &["--start-at"]);
}
