//! Imports Kafka's topics, and the settings of its clients.

mod client;
mod topics;

use indexmap::IndexSet;
use serde_json::Value;

use self::client::Client;
use crate::base::problem::Problem;
use crate::brokers::import::draft::{Draft, DraftTable};
use crate::brokers::import::kubernetes::{Trigger, is_on, number_or, text};
use crate::brokers::import::spring::stream;
use crate::brokers::import::spring::types::TEXT;
use crate::brokers::import::{Claim, Files, Importer, Options};

pub static IMPORTER: Importer = Importer { claim, write, trigger };

/// Enough for a group of some size, where nothing says how many there are.
const PARTITIONS: i64 = 12;

/// A consumer, with the name of its group if that is known.
struct Reader {
    topic: String,
    group: Option<String>,
    table: DraftTable,
}

fn claim(files: &Files) -> Claim {
    match () {
        () if files.exports.iter().any(|export| topics::is_description(export)) => Claim::Exported,
        () if files.properties.as_ref().is_some_and(client::is_mentioned) || !files.followed(&IMPORTER).is_empty() => {
            Claim::Mentioned
        }
        () => Claim::None,
    }
}

fn write(files: &mut Files, options: &Options, draft: &mut Draft) -> Result<(), Problem> {
    if options.vhost.is_some() || options.boot.is_some() {
        return Err(Problem::new("--vhost and --boot are for RabbitMQ, and these files are about Kafka"));
    }
    draft.top.set("name", "Imported from Kafka").set("duration", "1m");
    draft.broker().set("kind", "kafka").set("version", "4.2").placeholder(true).because("the files name no version");
    let described = topics::add(&files.exports, draft)?;
    let followed = files.followed(&IMPORTER);
    let mut properties = files.properties.take();
    let mut client = Client::new(properties.as_mut(), draft);
    let (group, usual, producer) = (client.group()?, client.consumer()?, client.producer()?);

    let mut read = Vec::<Reader>::new();
    let mut sent_to = None;
    if let Some(properties) = &mut properties {
        for binding in stream::inputs(properties)? {
            let mut table = usual.clone();
            table.remove("instances");
            if properties.under(&format!("{}kafka.bindings.{}.consumer", stream::PREFIX, binding.name)).next().is_some()
            {
                table
                    .set("commit", "batch")
                    .placeholder(true)
                    .because("the binding's own settings for Kafka are not read");
            }
            table.extend(&binding.consumer(properties)?);
            // A binding with no group gets one of its own.
            let is_shared = read.iter().any(|it| it.topic == binding.destination);
            let group = binding.group.or(is_shared.then_some(binding.name));
            read.push(Reader { topic: binding.destination, group, table });
        }
        sent_to = properties.take("spring.kafka.template.default-topic", TEXT)?.value;
        client::list_unused(properties, draft);
    }
    for Trigger { source, group, .. } in followed {
        let is_known = |topic: &String| {
            read.iter().any(|it| it.topic == *topic && (it.group == group || it.group.is_none() || group.is_none()))
        };
        read.extend(source.filter(|topic| !is_known(topic)).map(|topic| Reader { topic, group, table: usual.clone() }));
    }
    if read.is_empty() {
        if described.is_empty() && sent_to.is_none() {
            draft.table("producer", "events").remark("The files name no topic, so `events` is invented.");
        }
        let topics = if described.is_empty() { vec![sent_to.unwrap_or("events".into())] } else { described };
        read.extend(topics.into_iter().map(|topic| Reader { topic, group: None, table: usual.clone() }));
    }
    for Reader { topic, table, .. } in &read {
        if !draft.has("topic", topic) {
            let members = table.get("instances").and_then(|count| count.as_integer()).unwrap_or(1);
            draft
                .table("topic", topic)
                .set("partitions", PARTITIONS.max(members))
                .placeholder(true)
                .because("`kafka-topics --describe` shows it");
        }
    }
    for topic in IndexSet::<_>::from_iter(read.iter().map(|it| &it.topic)) {
        draft
            .table("producer", topic)
            .set("to", topic)
            .set("rate", "10/s")
            .placeholder(true)
            .set("keys", 1000)
            .placeholder(true)
            .extend(&producer);
    }
    for Reader { topic, group: own, table } in &read {
        let shares_topic = read.iter().filter(|it| it.topic == *topic).count() > 1;
        let shares_group = read.iter().filter(|it| it.group == *own).count() > 1;
        let name = match own.as_ref().or(group.as_ref()) {
            Some(group) if shares_topic && shares_group => format!("{group}-{topic}"),
            Some(group) if shares_topic || read.len() == 1 => group.clone(),
            _ => topic.clone(),
        };
        draft.table("consumer", &name).set("from", topic).set("processing", "10ms").placeholder(true).extend(table);
    }
    Ok(())
}

/// One for each topic that it names.
fn trigger(trigger: &Value) -> Vec<Trigger> {
    if trigger["type"] != "kafka" && trigger["type"] != "apache-kafka" {
        return Vec::new();
    }
    let metadata = &trigger["metadata"];
    let mut settings = DraftTable::default();
    if is_on(&metadata["allowIdleConsumers"]) {
        settings.set("autoscale.allow_idle_consumers", true);
    }
    let left_out = ["excludePersistentLag", "limitToPartitionsWithLag", "ensureEvenDistributionOfPartitions"]
        .into_iter()
        .filter(|key| is_on(&metadata[key]));
    let left_out = left_out.chain(metadata.get("partitionLimitation").map(|_| "partitionLimitation"));
    let of_topic = |topic: &str| Trigger {
        source: Some(topic.trim()).filter(|topic| !topic.is_empty()).map(String::from),
        group: metadata["consumerGroup"].as_str().map(String::from),
        target: number_or(&metadata["lagThreshold"], 10.0),
        activation: number_or(&metadata["activationLagThreshold"], 0.0),
        settings: settings.clone(),
        ignored: left_out.clone().map(|key| format!("`{key}`")).collect(),
    };
    text(&metadata["topic"]).split(',').map(of_topic).collect()
}
