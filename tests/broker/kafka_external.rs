//! Live mode against a consumer and a topic that are the user's own, on Kafka.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, Message};

use crate::support::*;

/// The topics `NAME` and `NAME-done`, and once it has been started a consumer in the group `NAME`.
struct Service {
    name: String,
    is_stopped: Arc<AtomicBool>,
    /// Returns the key and the body of each record that it has had.
    thread: Option<JoinHandle<Vec<(String, String)>>>,
}

fn config() -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", kafka_url().trim_start_matches("kafka://")).clone()
}

impl Service {
    fn new(test: &str) -> Self {
        let name = format!("{test}-{}", std::process::id());
        let names = [name.clone(), format!("{name}-done")];
        let topics = names.each_ref().map(|name| NewTopic::new(name, 1, TopicReplication::Fixed(1)));
        let admin: AdminClient<DefaultClientContext> = config().create().unwrap();
        futures_executor::block_on(admin.create_topics(&topics, &AdminOptions::new())).unwrap();
        Self { name, is_stopped: Arc::default(), thread: None }
    }

    /// It takes 20 ms for each record, and then sends its body on.
    fn start(&mut self) {
        let mut consumer = config();
        consumer.set("group.id", &self.name).set("auto.offset.reset", "earliest").set("auto.commit.interval.ms", "100");
        let consumer: BaseConsumer = consumer.create().unwrap();
        consumer.subscribe(&[&self.name]).unwrap();
        eventually("its partition", || {
            (consumer.poll(Duration::ZERO).is_none() && consumer.assignment().ok()?.count() == 1).then_some(())
        });
        let producer: ThreadedProducer<DefaultProducerContext> = config().set("linger.ms", "0").create().unwrap();
        let (done, is_stopped) = (format!("{}-done", self.name), self.is_stopped.clone());
        producer.send(BaseRecord::<(), _>::to(&done).payload("someone else's")).unwrap();
        self.thread = Some(std::thread::spawn(move || {
            let mut seen = Vec::new();
            while !is_stopped.load(Relaxed) {
                let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) else { continue };
                std::thread::sleep(Duration::from_millis(20));
                producer.send(BaseRecord::<(), _>::to(&done).payload(record.payload().unwrap())).unwrap();
                let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
                seen.push((text(record.key()), text(record.payload())));
            }
            seen
        }));
    }

    fn stop(&mut self) -> Vec<(String, String)> {
        self.is_stopped.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap()
    }

    fn scenario(&self, producer: &str, consumer: &str) -> Sandbox {
        let name = &self.name;
        Sandbox::new(&format!(
            "duration = '6s'\nbroker.kind = 'kafka'\ntopic.{name} = {{ partitions = 1, existing = true }}\n\
             producer.p = {{ to = '{name}', {producer} }}\nconsumer.c = {{ from = '{name}', external = true, group = '{name}'{consumer} }}"
        ))
    }
}

#[test]
#[ignore = "needs a broker"]
fn quiet_a_consumer_is_measured_and_modelled() {
    let mut service = Service::new("modelled");
    service.start();
    let replies = format!(", replies.topic = '{}-done'", service.name);
    assert_is_measured_and_modelled(&service.scenario("rate = 20, arrivals = 'constant'", &replies), &kafka_url());
    let seen = service.stop();
    assert_eq!(std::collections::BTreeSet::from_iter(&seen).len(), seen.len(), "the group was made to repeat records");
}

#[test]
#[ignore = "needs a broker"]
fn without_replies_it_follows_the_committed_offsets() {
    let mut service = Service::new("offsets");
    let sandbox = service.scenario("count = 30, body = 'order {{id}}', key = 'k-{{id}}'", "");
    let live =
        |more: &[&str]| sandbox.run(&[&["live", "scenario.toml", "--json", "--url", &kafka_url()], more].concat());
    live(&[]).ended(2, &["has no consumer"]);
    live(&["--set", "consumer.c.replies={topic='absent'}"]).ended(2, &["no topic `absent`"]);
    service.start();
    let unread = format!("{}-done", service.name);
    let elsewhere = [format!("topic.{unread}={{partitions=1, existing=true}}"), format!("consumer.c.from={unread}")];
    live(&["--set", &elsewhere[0], "--set", &elsewhere[1]]).ended(2, &["does not read the topic"]);
    let results = live(&[]).json()["variants"][0]["results"].take();
    assert_eq!(results["queue"][&service.name]["throughput"].as_f64(), Some(5.0));
    assert!(results["consumer"]["c"]["lag"] == 0 && results["total"]["succeeded"].is_null(), "{results}");
    let seen = service.stop();
    assert!(
        seen.len() == 30 && seen.iter().all(|(key, body)| key.strip_prefix("k-") == body.strip_prefix("order ")),
        "{seen:?}"
    );
}
