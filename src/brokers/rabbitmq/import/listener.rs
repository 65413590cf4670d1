//! Spring Boot's listener properties, as the settings of a consumer.

use std::time::Duration;

use crate::base::problem::Problem;
use crate::brokers::import::Boot;
use crate::brokers::import::draft::{Draft, DraftTable, duration};
use crate::brokers::import::spring::types::*;
use crate::brokers::import::spring::{Found, Properties};

#[derive(Clone, Copy, PartialEq)]
enum Ack {
    Auto,
    Manual,
    None,
}

const ACK: PropertyType<Ack> = ("auto, manual or none", |text| match &*text.to_lowercase() {
    "auto" => Some(Ack::Auto),
    "manual" => Some(Ack::Manual),
    "none" => Some(Ack::None),
    _ => None,
});
const CONTAINER: PropertyType<&str> =
    ("simple or direct", |text| ["simple", "direct"].into_iter().find(|kind| kind.eq_ignore_ascii_case(text)));

struct Listener<'a> {
    properties: &'a mut Properties,
    container: &'static str,
    table: DraftTable,
    ignored: &'a mut indexmap::IndexSet<String>,
}

pub fn consumer(properties: &mut Properties, boot: Option<Boot>, draft: &mut Draft) -> Result<DraftTable, Problem> {
    let container = properties.take("spring.rabbitmq.listener.type", CONTAINER)?.value.unwrap_or("simple");
    let mut listener = Listener { properties, container, table: DraftTable::default(), ignored: &mut draft.ignored };
    listener.concurrency()?;
    let takes_batches = listener.window()?;
    let retries = listener.retry(boot)?;
    listener.failures(retries, takes_batches)?;
    Ok(listener.table)
}

impl Listener<'_> {
    fn key(&self, name: &str) -> String {
        format!("spring.rabbitmq.listener.{}.{name}", self.container)
    }

    fn take<T>(&mut self, name: &str, kind: PropertyType<T>) -> Result<Found<T>, Problem> {
        let key = self.key(name);
        let found = self.properties.take(&key, kind)?;
        if found.is_unknown {
            self.ignored.insert(format!("`{key}`: only the environment has its value, so Spring's default stands in"));
        }
        Ok(found)
    }

    /// The same for a property that only the simple container has.
    fn take_simple<T>(&mut self, name: &str, kind: PropertyType<T>) -> Result<Option<Found<T>>, Problem> {
        (self.container == "simple").then(|| self.take(name, kind)).transpose()
    }

    fn set<T>(&mut self, key: &'static str, value: impl Into<toml_edit::Value>, found: &Found<T>) -> &mut DraftTable {
        self.table.set_found(key, value, found)
    }

    fn concurrency(&mut self) -> Result<(), Problem> {
        let least = self.take(if self.container == "simple" { "concurrency" } else { "consumers-per-queue" }, COUNT)?;
        let instances = least.value.unwrap_or(1);
        self.set("instances", instances, &least).because(format!("{}, in one copy of the application", least.remark));
        match self.take_simple("max-concurrency", COUNT)? {
            Some(Found { value: Some(most), .. }) if most < instances => {
                return Err(Problem::new(format!("{} is less than concurrency", self.key("max-concurrency"))));
            }
            Some(found @ Found { value: Some(most), .. }) if most > instances => {
                self.table.set("autoscale.kind", "spring");
                self.set("autoscale.max", most, &found);
            }
            _ => {}
        }
        Ok(())
    }

    /// Sets the prefetch and the batch, and says whether the listener takes batches.
    fn window(&mut self) -> Result<bool, Problem> {
        let (prefetch, size) = (self.take("prefetch", COUNT)?, self.take_simple("batch-size", COUNT)?);
        let (window, batch) = (prefetch.value.unwrap_or(250), size.as_ref().and_then(|size| size.value).unwrap_or(1));
        if size.is_some() && window < batch {
            self.set("prefetch", batch, &prefetch).because("Spring raises prefetch to batch-size");
        } else {
            self.set("prefetch", window, &prefetch);
        }
        let takes_batches =
            self.take_simple("consumer-batch-enabled", FLAG)?.and_then(|found| found.value) == Some(true);
        if let Some(size) = size.filter(|_| takes_batches) {
            self.set("batch.size", batch, &size);
            self.table.set("batch.wait", "1s").because("Spring waits this long for each next message, not for all");
        } else if batch > 1 {
            self.ignored.insert("that batch-size groups acks: each message is acked by itself".into());
        }
        Ok(takes_batches)
    }

    /// Says whether retries are on.
    fn retry(&mut self, boot: Option<Boot>) -> Result<bool, Problem> {
        if self.take("retry.enabled", FLAG)?.value != Some(true) {
            return Ok(false);
        }
        let (name, first_call, counting) = match boot.map_or_else(|| self.infer_boot(), Ok)? {
            Boot::Three => ("retry.max-attempts", 0, "as Boot 3 counts; Boot 4 ignores it (see --boot)"),
            Boot::Four => ("retry.max-retries", 1, "plus the first call, as Boot 4 counts"),
        };
        let count = self.take(name, COUNT)?;
        self.set("retry.attempts", attempts(count.value.unwrap_or(3) + first_call), &count)
            .because(format!("{}, {counting}", count.remark));
        self.table.set("retry.via", "sleep");
        let base = self.take("retry.initial-interval", TIME)?;
        self.set("retry.base", duration(base.value.unwrap_or(Duration::from_secs(1))), &base);
        let multiplier = self.take("retry.multiplier", NUMBER)?;
        // Spring raises a lower one to 1.
        self.set("retry.multiplier", multiplier.value.unwrap_or(1.0).max(1.0), &multiplier);
        let cap = self.take("retry.max-interval", TIME)?;
        self.set("retry.cap", duration(cap.value.unwrap_or(Duration::from_secs(10))), &cap);
        if self.take("retry.stateless", FLAG)?.value == Some(false) {
            self.ignored
                .insert("that Spring's retry is stateful: here the message is not requeued between tries".into());
        }
        Ok(true)
    }

    fn infer_boot(&self) -> Result<Boot, Problem> {
        match ["retry.max-attempts", "retry.max-retries"].map(|name| self.properties.has(&self.key(name))) {
            [true, false] => Ok(Boot::Three),
            [false, true] => Ok(Boot::Four),
            _ => Err(Problem::new("retry is on, and the files do not tell which Spring Boot counts the tries")
                .help("Boot 3 reads max-attempts and makes 3 calls by default; Boot 4 reads max-retries and makes 4")
                .help("add --boot 3 or --boot 4")),
        }
    }

    fn failures(&mut self, retries: bool, takes_batches: bool) -> Result<(), Problem> {
        let (ack, requeue) = (self.take("acknowledge-mode", ACK)?, self.take("default-requeue-rejected", FLAG)?);
        let table = &mut self.table;
        match ack.value.unwrap_or(Ack::Auto) {
            Ack::None => table.set("auto_ack", true).because(ack.remark),
            Ack::Manual if retries => {
                table.set("on_failure", "forget").because("in manual mode nothing settles a message after its last try")
            }
            Ack::Manual => {
                table.set("on_failure", "requeue").placeholder(true).because("in manual mode your code decides")
            }
            Ack::Auto if retries && takes_batches => {
                table.set("on_failure", "ack").because("Boot acks a batch after its last try")
            }
            Ack::Auto if retries => {
                table.set("on_failure", "reject").because("Boot rejects a message after its last try")
            }
            Ack::Auto => {
                self.set("on_failure", if requeue.value == Some(false) { "reject" } else { "requeue" }, &requeue)
            }
        };
        Ok(())
    }
}
