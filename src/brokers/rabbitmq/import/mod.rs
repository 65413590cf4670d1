//! Imports RabbitMQ's definitions, and the Spring settings of its consumers.

mod definitions;
mod listener;
mod pattern;
mod policy;
mod stream;
mod topology;
mod traffic;

use serde_json::Value;

use self::definitions::Definitions;
use crate::base::problem::Problem;
use crate::brokers::import::draft::{Draft, DraftTable};
use crate::brokers::import::kubernetes::{Trigger, is_on, number_or, text};
use crate::brokers::import::{Claim, Files, Importer, Options, checked};

pub static IMPORTER: Importer = Importer { claim, write, trigger };

fn claim(files: &Files) -> Claim {
    match () {
        () if files.exports.iter().any(|export| export.text.trim_start().starts_with('{')) => Claim::Exported,
        () if files.followed(&IMPORTER).is_empty() => Claim::None,
        () => Claim::Mentioned,
    }
}

fn write(files: &mut Files, options: &Options, draft: &mut Draft) -> Result<(), Problem> {
    let definitions = match &files.exports[..] {
        [export] => Definitions::read(export, options.vhost.as_deref())?,
        [] if !files.workloads.is_empty() && options.vhost.is_none() => {
            let queues = files.workloads.iter().flat_map(|workload| {
                let named = Vec::from_iter(workload.triggers().iter().flat_map(trigger).filter_map(|it| it.source));
                if named.is_empty() { vec![workload.name.clone()] } else { named }
            });
            if files.followed(&IMPORTER).is_empty() {
                draft.top.remark("The files name no broker, so RabbitMQ and the queues are invented.");
            }
            Definitions::invented(queues)
        }
        exports => {
            return Err(Problem::new(format!("expected one definitions file, found {}", exports.len()))
                .help("`rabbitmqctl export_definitions definitions.json` writes it")
                .help("for Kafka, give the output of `kafka-topics --describe`, or settings under `spring.kafka`")
                .help("files of settings end in .yml, .yaml or .properties"));
        }
    };
    topology::add(&definitions, draft)?;
    // Routing is worked out on a checked scenario, and that needs a producer.
    let mut bare = draft.clone();
    let queues = Vec::from_iter(draft.names("queue").map(String::from));
    let first_queue = queues.first().ok_or_else(|| {
        Problem::new("the definitions have no classic or quorum queue to simulate")
            .help("an export leaves out exclusive queues, and streams are not modelled")
    })?;
    bare.table("producer", first_queue).set("to", first_queue).set("count", 1);
    let (mut usual, mut own) = (unknown_consumer(), Vec::new());
    if let Some(properties) = &mut files.properties {
        own = stream::consumers(properties, &queues, draft)?;
        if let Some(position) = own.iter().position(|(queue, _)| queue.is_none()) {
            usual = own.remove(position).1;
        } else if !stream::is_used(properties) || properties.under("spring.rabbitmq.listener").next().is_some() {
            usual = listener::consumer(properties, options.boot, draft)?;
        }
        for prefix in
            ["spring.rabbitmq.listener", "spring.rabbitmq.template", "spring.rabbitmq.publisher", "spring.cloud.stream"]
        {
            draft.ignored.extend(properties.unused(prefix));
        }
        if !stream::is_used(properties) && properties.under("spring.rabbitmq").next().is_none() {
            draft.ignore("the application's files: they set nothing under spring.rabbitmq");
        }
    }
    let consumer = |queue: &str| own.iter().find(|it| it.0.as_deref() == Some(queue)).map_or(&usual, |it| &it.1);
    traffic::add(&checked(&bare.to_string())?, &definitions, &consumer, draft);
    Ok(())
}

fn unknown_consumer() -> DraftTable {
    let mut table = DraftTable::default();
    table.set("instances", 1).placeholder(true).set("prefetch", 10).placeholder(true);
    table
}

fn trigger(trigger: &Value) -> Vec<Trigger> {
    if trigger["type"] != "rabbitmq" {
        return Vec::new();
    }
    let metadata = &trigger["metadata"];
    let scheme = text(&metadata["host"]).split_once("://").map_or("", |parts| parts.0);
    let protocol = Some(text(&metadata["protocol"])).filter(|it| !matches!(*it, "" | "auto")).unwrap_or(scheme);
    let mut read = Trigger {
        source: metadata["queueName"].as_str().filter(|_| !is_on(&metadata["useRegex"])).map(String::from),
        target: number_or(
            if metadata["value"].is_null() { &metadata["queueLength"] } else { &metadata["value"] },
            20.0,
        ),
        activation: number_or(&metadata["activationValue"], 0.0),
        ..Trigger::default()
    };
    let counts_unacked = protocol.starts_with("http") && !is_on(&metadata["excludeUnacknowledged"])
        || is_on(&metadata["includeUnacked"]);
    read.settings.set("autoscale.metric", if counts_unacked { "depth" } else { "ready" });
    read.settings
        .placeholder(protocol.is_empty() && !counts_unacked)
        .because("over AMQP, KEDA sees only the ready messages");
    if !matches!(text(&metadata["mode"]), "" | "QueueLength") {
        (read.target, read.activation) = ((20.0, true), (0.0, false));
        read.ignored.push(format!("the mode `{}`", text(&metadata["mode"])));
    }
    vec![read]
}
