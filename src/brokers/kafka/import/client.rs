//! The settings of Kafka's Java client, under `spring.kafka` or in a properties file of its own.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::base::problem::Problem;
use crate::brokers::import::draft::{Draft, DraftTable, duration};
use crate::brokers::import::spring::types::*;
use crate::brokers::import::spring::{Found, Properties};

const SPRING: &str = "spring.kafka.";
const BINDER: &str = "spring.cloud.stream.kafka.binder.";
/// Our keys, and the client's.
const CONSUMER_TIMES: [(&str, &str); 3] = [
    ("max_poll_interval", "max.poll.interval.ms"),
    ("fetch_max_wait", "fetch.max.wait.ms"),
    ("metadata_max_age", "metadata.max.age.ms"),
];
const SESSION_TIMES: [(&str, &str); 2] =
    [("session_timeout", "session.timeout.ms"), ("heartbeat_interval", "heartbeat.interval.ms")];
const PRODUCER_TIMES: [(&str, &str); 4] = [
    ("linger", "linger.ms"),
    ("max_block", "max.block.ms"),
    ("delivery_timeout", "delivery.timeout.ms"),
    ("metadata_max_age", "metadata.max.age.ms"),
];
/// The client's properties that Spring also has under a name of its own, such as `max-poll-records`.
const TYPED: [&str; 10] = [
    "group.id",
    "max.poll.records",
    "max.poll.interval.ms",
    "fetch.max.wait.ms",
    "heartbeat.interval.ms",
    "auto.offset.reset",
    "enable.auto.commit",
    "auto.commit.interval.ms",
    "batch.size",
    "buffer.memory",
];

pub fn is_mentioned(properties: &Properties) -> bool {
    let has_section =
        [SPRING, "spring.cloud.stream.kafka"].iter().any(|prefix| properties.under(prefix).next().is_some());
    has_section
        || ["bootstrap.servers", "group.id", "max.poll.records", "acks", "linger.ms"]
            .iter()
            .any(|key| properties.has(key))
}

pub struct Client<'a> {
    /// `None` if no file has settings.
    properties: Option<&'a mut Properties>,
    is_spring: bool,
    draft: &'a mut Draft,
}

impl<'a> Client<'a> {
    pub fn new(properties: Option<&'a mut Properties>, draft: &'a mut Draft) -> Self {
        let is_spring = properties.as_ref().is_some_and(|properties| properties.under("spring.").next().is_some());
        Self { properties, is_spring, draft }
    }

    fn take_first<T>(&mut self, keys: &[String], kind: PropertyType<T>) -> Result<Found<T>, Problem> {
        let Some(properties) = &mut self.properties else { return Properties::default().take_first(keys, kind) };
        let found = properties.take_first(keys, kind)?;
        if found.is_unknown {
            self.draft.ignore(format!("a value that these files lack: {}", found.remark));
        }
        Ok(found)
    }

    /// A property of the consumer or the producer, from the place that wins.
    fn take<T>(&mut self, side: &str, name: &str, kind: PropertyType<T>) -> Result<Found<T>, Problem> {
        let typed = (TYPED.contains(&name) || name == "acks")
            .then(|| format!("{SPRING}{side}.{}", name.trim_end_matches(".ms").replace('.', "-")));
        let keys = [
            format!("{BINDER}{side}-properties.{name}"),
            format!("{BINDER}configuration.{name}"),
            format!("{SPRING}{side}.properties.{name}"),
        ];
        self.take_first(
            &Vec::from_iter(keys.into_iter().chain(typed).chain([format!("{SPRING}properties.{name}"), name.into()])),
            kind,
        )
    }

    fn spring<T>(&mut self, names: &[&str], kind: PropertyType<T>) -> Result<Found<T>, Problem> {
        self.take_first(&Vec::from_iter(names.iter().map(|name| format!("{SPRING}{name}"))), kind)
    }

    fn copy<T>(
        &mut self,
        table: &mut DraftTable,
        side: &str,
        keys: &[(&'static str, &str)],
        kind: PropertyType<T>,
        convert: fn(T) -> toml_edit::Value,
    ) -> Result<(), Problem> {
        for (ours, theirs) in keys {
            let mut found = self.take(side, theirs, kind)?;
            if let Some(value) = found.value.take() {
                table.set_found(ours, convert(value), &found);
            }
        }
        Ok(())
    }

    pub fn group(&mut self) -> Result<Option<String>, Problem> {
        Ok(self.take("consumer", "group.id", TEXT)?.value)
    }

    pub fn producer(&mut self) -> Result<DraftTable, Problem> {
        let mut table = DraftTable::default();
        const ACKS: PropertyType<&str> =
            ("all, -1, 1 or 0", |text| ["all", "-1", "1", "0"].into_iter().find(|it| it.eq_ignore_ascii_case(text)));
        self.copy(&mut table, "producer", &[("acks", "acks")], ACKS, Into::into)?;
        self.copy(&mut table, "producer", &PRODUCER_TIMES, TIME, duration)?;
        self.copy(
            &mut table,
            "producer",
            &[("batch_size", "batch.size"), ("buffer_memory", "buffer.memory")],
            BYTES,
            Into::into,
        )?;
        Ok(table)
    }

    pub fn consumer(&mut self) -> Result<DraftTable, Problem> {
        let mut table = DraftTable::default();
        let concurrency = self.spring(&["listener.concurrency"], COUNT)?;
        match self.is_spring {
            true => table
                .set_found("instances", concurrency.value.unwrap_or(1), &concurrency)
                .because(format!("{}, in one copy of the application", concurrency.remark)),
            false => table.set("instances", 1).placeholder(true),
        };
        let records = self.take("consumer", "max.poll.records", COUNT)?;
        if records.is_stated() {
            table.set_found("max_poll_records", records.value.unwrap_or(500), &records);
        }
        self.copy(&mut table, "consumer", &CONSUMER_TIMES, TIME, duration)?;
        self.copy(
            &mut table,
            "consumer",
            &[("max_partition_fetch_bytes", "max.partition.fetch.bytes")],
            BYTES,
            Into::into,
        )?;
        self.membership(&mut table)?;
        self.offsets(&mut table)?;
        if self.spring(&["listener.type"], WORD)?.value.as_deref() == Some("batch") {
            table
                .set("batch.size", records.value.unwrap_or(500))
                .because("a batch listener gets all the records of a poll");
        } else if self.spring(&["retry.topic.enabled"], FLAG)?.value == Some(true) {
            self.retry_topics(&mut table)?;
        }
        if !self.is_spring && self.properties.is_some() {
            table.set("on_failure", "ack").placeholder(true).because("your code decides what happens after a failure");
        }
        Ok(table)
    }

    fn membership(&mut self, table: &mut DraftTable) -> Result<(), Problem> {
        let instance = self.take("consumer", "group.instance.id", TEXT)?;
        if instance.is_stated() {
            table.set("static_membership", true).because("group.instance.id is set");
        }
        let protocol = self.take("consumer", "group.protocol", WORD)?;
        // With this protocol, the broker decides the timeouts and the assignor.
        if protocol.value.as_deref() == Some("consumer") {
            table.set_found("assignor", "uniform", &protocol);
            return Ok(());
        }
        self.copy(table, "consumer", &SESSION_TIMES, TIME, duration)?;
        let strategy = self.take("consumer", "partition.assignment.strategy", WORD)?;
        let names = Vec::from_iter(
            strategy.value.iter().flat_map(|list| list.split(',')).filter_map(|class| class.trim().rsplit('.').next()),
        );
        match names[..] {
            [] if !strategy.is_unknown => return Ok(()),
            ["cooperativestickyassignor" | "cooperative-sticky"] => {
                table.set_found("assignor", "cooperative-sticky", &strategy)
            }
            ["rangeassignor" | "range", ..] => table.set_found("assignor", "range", &strategy),
            ["roundrobinassignor" | "roundrobin", ..] => table.set_found("assignor", "round-robin", &strategy),
            _ => table
                .set("assignor", "round-robin")
                .placeholder(true)
                .because("it stands in for a strategy that is not modelled"),
        };
        Ok(())
    }

    fn offsets(&mut self, table: &mut DraftTable) -> Result<(), Problem> {
        let reset = self.take("consumer", "auto.offset.reset", WORD)?;
        match reset.value.as_deref() {
            Some("earliest" | "smallest" | "beginning") => drop(table.set_found("offset_reset", "earliest", &reset)),
            Some("latest" | "largest" | "end") => drop(table.set_found("offset_reset", "latest", &reset)),
            _ if reset.is_stated() => drop(
                table.set("offset_reset", "latest").placeholder(true).because("only earliest and latest are modelled"),
            ),
            _ => {}
        }
        if self.properties.is_none() {
            return Ok(());
        }
        // The client commits by itself unless it is told not to, and Spring tells it so.
        let automatic = self.take("consumer", "enable.auto.commit", FLAG)?;
        if automatic.value.unwrap_or(!self.is_spring) {
            table.set_found("commit", "auto", &automatic);
            return self.copy(
                table,
                "consumer",
                &[("auto_commit_interval", "auto.commit.interval.ms")],
                TIME,
                duration,
            );
        }
        let mode = self.spring(&["listener.ack-mode"], WORD)?;
        match mode.value.as_deref().unwrap_or(if self.is_spring { "batch" } else { "manual" }) {
            exact @ ("batch" | "record") => {
                table.set_found("commit", exact, &mode).placeholder(mode.is_unknown || automatic.is_unknown)
            }
            "manual-immediate" => {
                table.set("commit", "record").placeholder(true).because("if your code acknowledges each record")
            }
            "manual" => {
                table.set("commit", "batch").placeholder(true).because("if your code commits all that a poll returned")
            }
            _ => table
                .set("commit", "batch")
                .placeholder(true)
                .because("it stands in for an ack-mode that is not modelled"),
        };
        Ok(())
    }

    fn retry_topics(&mut self, table: &mut DraftTable) -> Result<(), Problem> {
        let tries = self.spring(&["retry.topic.attempts"], COUNT)?;
        table.set_found("retry.attempts", attempts(tries.value.unwrap_or(3)), &tries).set("retry.via", "retry-topics");
        let delay = self.spring(&["retry.topic.backoff.delay", "retry.topic.delay"], TIME)?;
        table.set_found("retry.base", duration(delay.value.unwrap_or(Duration::from_secs(1))), &delay);
        let multiplier = self.spring(&["retry.topic.backoff.multiplier", "retry.topic.multiplier"], NUMBER)?;
        table.set_found("retry.multiplier", multiplier.value.unwrap_or(1.0).max(1.0), &multiplier);
        if multiplier.value.is_some_and(|multiplier| multiplier > 1.0) {
            let cap = self.spring(&["retry.topic.backoff.max-delay", "retry.topic.max-delay"], TIME)?;
            table.set_found(
                "retry.cap",
                duration(cap.value.filter(|cap| !cap.is_zero()).unwrap_or(Duration::from_secs(30))),
                &cap,
            );
        }
        Ok(())
    }
}

/// Names the keys that nothing took. Those for the connection are only counted, and so is a line that may be part of a secret.
pub fn list_unused(properties: &Properties, draft: &mut Draft) {
    static CONNECTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)bootstrap|brokers|serializer|ssl|sasl|secur|jaas|auth|passw|secret|schema|json|client.?id|[^\w.\[\]`-]|^[^.]*$").unwrap()
    });
    let is_spring = properties.under("spring.").next().is_some();
    let prefixes = if is_spring { &[SPRING, "spring.cloud.stream", "spring.rabbitmq.listener"][..] } else { &[""] };
    let (hidden, shown): (Vec<_>, Vec<_>) =
        prefixes.iter().flat_map(|prefix| properties.unused(prefix)).partition(|key| CONNECTION.is_match(key));
    draft.ignored.extend(shown);
    if !hidden.is_empty() {
        draft.ignore("the settings for connections, security and serializers");
    }
    if is_spring {
        draft.ignore("whatever the application's code sets, such as a listener's own concurrency or an error handler");
    }
}
