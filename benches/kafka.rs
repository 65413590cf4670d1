//! Compares live mode's throughput on Kafka with that of a bare rdkafka producer and consumer.
//!
//! Start a broker with `.ci/kafka`, and run `cargo bench --bench kafka -- URL`. It sends 2 GB in all.

use std::error::Error;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use queuelab::engine::live::{BacklogLimit, Credentials, RunOptions};
use queuelab::scenario::{BASE, ScenarioFile};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};

const RECORDS: u32 = 300_000;
const ROUNDS: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(30);

type AnyError = Box<dyn Error>;

/// Records of 1 KiB a second, from the first send to the last receipt.
fn bare_rate(servers: &str, name: &str) -> Result<f64, AnyError> {
    let config = || ClientConfig::new().set("bootstrap.servers", servers).clone();
    let admin: AdminClient<DefaultClientContext> = config().create()?;
    block_on(admin.create_topics([&NewTopic::new(name, 1, TopicReplication::Fixed(1))], &AdminOptions::new()))?;
    let producer: ThreadedProducer<DefaultProducerContext> = config().set("enable.idempotence", "true").create()?;
    let mut consumer = config();
    // Its default is to stop fetching for a second whenever its buffer is full.
    consumer.set("group.id", name).set("auto.offset.reset", "earliest").set("fetch.queue.backoff.ms", "10");
    let consumer: BaseConsumer = consumer.create()?;
    consumer.subscribe(&[name])?;
    let send = || {
        while producer.send(BaseRecord::<(), _>::to(name).payload(&[0; 1024])).is_err() {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    // A poll also ends early, with no record, when it has handled a rebalance.
    let receive =
        || (0..3).find_map(|_| consumer.poll(PATIENCE)).ok_or("no record came")?.map(drop).map_err(AnyError::from);
    // The first record waits for the group to form.
    send();
    receive()?;
    let start = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..RECORDS).for_each(|_| send()));
        (0..RECORDS).try_for_each(|_| receive())
    })?;
    let rate = f64::from(RECORDS) / start.elapsed().as_secs_f64();
    drop(consumer);
    block_on(admin.delete_topics(&[name], &AdminOptions::new()))?;
    block_on(admin.delete_groups(&[name], &AdminOptions::new()))?;
    Ok(rate)
}

/// The same for live mode, when it is offered `rate`. It assumes that the last record had the longest wait.
fn live_rate(url: &str, rate: f64) -> Result<f64, AnyError> {
    let seconds = f64::from(RECORDS) / rate;
    let text = format!(
        "duration = '{:.3}s'\nbroker.kind = 'kafka'\ntopic.t.partitions = 1\nconsumer.c.from = 't'\n\
         producer.p = {{ to = 't', rate = {rate:.0}, count = {RECORDS}, arrivals = 'constant' }}",
        4.0 * seconds
    );
    let connect = (queuelab::study::live::mode_for(url)?.connector)(url, Credentials::default())?;
    let scenario = ScenarioFile::parse(&text)?.scenario(BASE, &[])?;
    let results = connect()?
        .run(&scenario, RunOptions { max_backlog: BacklogLimit(1 << 30), ..RunOptions::default() })?
        .measured
        .results;
    Ok(results.value("total.succeeded") / (seconds + results.value("total.latency.max")))
}

fn main() -> Result<(), AnyError> {
    let Some(url) = std::env::args().find(|argument| argument.starts_with("kafka://")) else {
        println!("This benchmark needs a broker: give its kafka:// URL.");
        return Ok(());
    };
    for round in 0..ROUNDS {
        let bare = bare_rate(&url["kafka://".len()..], &format!("queuelab.bench.{}.{round}", std::process::id()))?;
        let live = live_rate(&url, bare)?;
        println!("bare rdkafka {bare:.0}/s, live mode {live:.0}/s, ratio {:.2}", live / bare);
    }
    Ok(())
}
