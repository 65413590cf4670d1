//! Imports Kafka's topics, and the settings of its clients.

mod client;
mod topics;

use indexmap::IndexMap;
use serde_json::Value;

use self::client::Client;
use crate::base::problem::Problem;
use crate::brokers::import::draft::{Draft, DraftTable};
use crate::brokers::import::kubernetes::{Trigger, number_or};
use crate::brokers::import::spring::stream;
use crate::brokers::import::spring::types::TEXT;
use crate::brokers::import::{Claim, Files, Importer, Options};

pub static IMPORTER: Importer = Importer { claim, write, trigger };

/// Enough for a group of some size, where nothing says how many there are.
const PARTITIONS: i64 = 12;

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

    // For each topic, the name of its group if that is known, and the settings of its consumer.
    let mut read: IndexMap<String, (Option<String>, DraftTable)> = IndexMap::new();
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
            read.insert(binding.destination, (binding.group, table));
        }
        sent_to = properties.take("spring.kafka.template.default-topic", TEXT)?.value;
        client::list_unused(properties, draft);
    }
    for Trigger { source, group, .. } in followed {
        read.extend(source.filter(|topic| !read.contains_key(topic)).map(|topic| (topic, (group, usual.clone()))));
    }
    if read.is_empty() {
        if described.is_empty() && sent_to.is_none() {
            draft.table("producer", "events").remark("The files name no topic, so `events` is invented.");
        }
        let topics = if described.is_empty() { vec![sent_to.unwrap_or("events".into())] } else { described };
        read.extend(topics.into_iter().map(|topic| (topic, (None, usual.clone()))));
    }
    for (topic, (_, table)) in &read {
        if !draft.has("topic", topic) {
            let members = table.get("instances").and_then(|count| count.as_integer()).unwrap_or(1);
            draft
                .table("topic", topic)
                .set("partitions", PARTITIONS.max(members))
                .placeholder(true)
                .because("`kafka-topics --describe` shows it");
        }
    }
    for topic in read.keys() {
        draft
            .table("producer", topic)
            .set("to", topic)
            .set("rate", "10/s")
            .placeholder(true)
            .set("keys", 1000)
            .placeholder(true)
            .extend(&producer);
    }
    for (topic, (own_group, table)) in &read {
        let name = own_group.as_ref().or(group.as_ref()).filter(|_| read.len() == 1).unwrap_or(topic);
        draft.table("consumer", name).set("from", topic).set("processing", "10ms").placeholder(true).extend(table);
    }
    Ok(())
}

fn trigger(trigger: &Value) -> Option<Trigger> {
    let metadata =
        Some(&trigger["metadata"]).filter(|_| trigger["type"] == "kafka" || trigger["type"] == "apache-kafka")?;
    let is_on = |key: &&str| metadata[key] == "true" || metadata[key] == true;
    let mut settings = DraftTable::default();
    if is_on(&"allowIdleConsumers") {
        settings.set("autoscale.allow_idle_consumers", true);
    }
    let left_out = ["excludePersistentLag", "limitToPartitionsWithLag", "ensureEvenDistributionOfPartitions"]
        .into_iter()
        .filter(is_on);
    let left_out = left_out.chain(metadata.get("partitionLimitation").map(|_| "partitionLimitation"));
    Some(Trigger {
        source: metadata["topic"].as_str().filter(|topic| !topic.is_empty()).map(String::from),
        group: metadata["consumerGroup"].as_str().map(String::from),
        target: number_or(&metadata["lagThreshold"], 10.0),
        activation: number_or(&metadata["activationLagThreshold"], 0.0),
        settings,
        ignored: left_out.map(|key| format!("`{key}`")).collect(),
    })
}
