//! Writes the broker, the exchanges, the queues and their bindings.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::Value as Json;
use toml_edit::{Array, InlineTable, Value};

use super::definitions::{Definitions, ExportedBinding, Resource, whole};
use super::policy::{Decided, Policies, ResolvedSettings, Subject};
use crate::base::problem::Problem;
use crate::brokers::import::draft::{Draft, DraftTable, duration};

const BUILT_IN: [(&str, &str); 6] = [
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.topic", "topic"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
    ("amq.rabbitmq.trace", "topic"),
];
/// A scenario's name for the exchange whose name is empty.
pub const DEFAULT_EXCHANGE: &str = "amq.default";

struct Writer<'a> {
    draft: &'a mut Draft,
    policies: Policies,
    is_4_3: bool,
    /// How each exchange that can be modelled routes.
    routing: BTreeMap<String, String>,
    /// For each section and name, its bindings by their text.
    bindings: BTreeMap<(&'static str, String), IndexMap<String, InlineTable>>,
    /// Whether a dead letter goes to the queue that its own routing key names.
    routes_by_queue_name: bool,
    /// The consumer timeouts of the queues that have their own, in milliseconds.
    timeouts: BTreeMap<String, u64>,
}

pub fn add(definitions: &Definitions, draft: &mut Draft) -> Result<(), Problem> {
    let name = definitions.vhost.as_ref().map_or("Imported topology".into(), |vhost| format!("Imported vhost {vhost}"));
    draft.top.set("name", name).set("duration", "1m");
    let version = match definitions.version() {
        Some((..4, _)) => "3.13",
        Some((4, ..3)) | None => "4.2",
        Some(_) => "4.3",
    };
    let written = definitions.version().map(|(major, minor)| format!("{major}.{minor}"));
    draft.broker().set("version", version).placeholder(written.is_none()).because(match written {
        None => "the file names no version".into(),
        Some(written) if written == version => "of the broker that wrote the file".into(),
        Some(written) => format!("the nearest model to {written}, which wrote the file"),
    });
    for parameter in definitions.parameters.iter().filter(|parameter| parameter.component != "operator_policy") {
        draft.ignore(format!("the {} `{}`", parameter.component, parameter.name));
    }
    let mut writer = Writer {
        draft,
        policies: Policies::new(definitions)?,
        is_4_3: version == "4.3",
        routing: BTreeMap::new(),
        bindings: BTreeMap::new(),
        routes_by_queue_name: false,
        timeouts: BTreeMap::new(),
    };
    writer.exchanges(definitions)?;
    definitions.queues.iter().try_for_each(|queue| writer.queue(queue, definitions))?;
    definitions.bindings.iter().for_each(|binding| writer.binding(binding));
    writer.finish();
    Ok(())
}

impl Writer<'_> {
    fn exchanges(&mut self, definitions: &Definitions) -> Result<(), Problem> {
        let unlisted = BUILT_IN.iter().filter(|(name, _)| definitions.exchanges.iter().all(|e| e.name != *name));
        let in_use = unlisted.filter(|(name, _)| definitions.mentions(name));
        let built_in = Vec::from_iter(in_use.map(|(name, kind)| Resource::exchange(name, kind)));
        let mut alternates = Vec::new();
        for exchange in definitions.exchanges.iter().chain(&built_in).filter(|exchange| !exchange.name.is_empty()) {
            alternates.extend(self.exchange(exchange)?.map(|alternate| (&exchange.name, alternate)));
        }
        for (name, Decided { value, by }) in alternates {
            match value.as_str().filter(|alternate| self.routing.contains_key(*alternate)) {
                Some(alternate) => drop(self.draft.table("exchange", name).set("alternate", alternate).because(by)),
                None if !value.is_string() => self.draft.ignore(format!("the alternate of `{name}`: it is no name")),
                None => self.draft.ignore(format!("the alternate of `{name}`: there is no exchange {value}")),
            }
        }
        Ok(())
    }

    /// Gives the exchange's alternate, which may not have been written yet.
    fn exchange(&mut self, exchange: &Resource) -> Result<Option<Decided>, Problem> {
        let name = &exchange.name;
        if self.draft.has("exchange", name) {
            self.draft.ignore(format!("a second exchange named `{name}`"));
            return Ok(None);
        }
        let mut settings = self.policies.resolve(exchange, Subject::Exchange, self.draft)?;
        let kind =
            exchange.kind.as_deref().ok_or_else(|| Problem::new(format!("the exchange `{name}` has no `type`")))?;
        let delayed = settings.remove("delayed-type").filter(|_| kind == "x-delayed-message" && !self.is_4_3);
        let routing = match delayed.as_ref().and_then(|inner| inner.value.as_str()).unwrap_or(kind) {
            plain @ ("direct" | "fanout" | "topic" | "headers") => plain,
            hash @ ("x-consistent-hash" | "x-modulus-hash") if delayed.is_none() => &hash[2..],
            _ => {
                self.draft.ignore(format!("the exchange `{name}`: its type, {kind}, is not modelled"));
                return Ok(None);
            }
        };
        self.routing.insert(name.clone(), routing.into());
        let table = self.draft.table("exchange", name);
        match delayed {
            Some(_) => table.set("type", "delayed").set("delayed_type", routing),
            None if exchange.is_guessed => table
                .set("type", routing)
                .placeholder(true)
                .because("guessed from its bindings, as the export leaves out internal exchanges"),
            None => table.set("type", routing),
        };
        if exchange.durable == Some(false) {
            table.set("durable", false);
        }
        let alternate = settings.remove("alternate-exchange");
        // A policy for everything also brings its queue settings here.
        settings.retain(|key, decided| decided.by.is_empty() || key.starts_with("federation"));
        self.ignore_rest("exchange", exchange, settings);
        Ok(alternate)
    }

    fn queue(&mut self, queue: &Resource, definitions: &Definitions) -> Result<(), Problem> {
        let name = &queue.name;
        let kind = definitions.queue_type(queue);
        let subject = match kind {
            _ if self.draft.has("queue", name) => Err(format!("a second queue named `{name}`")),
            "classic" => Ok(Subject::Classic),
            "quorum" => Ok(Subject::Quorum),
            _ => Err(format!("the {kind} `{name}`: only classic and quorum queues are modelled")),
        };
        let Ok(subject) = subject.map_err(|what| self.draft.ignore(what)) else { return Ok(()) };
        let mut settings = self.policies.resolve(queue, subject, self.draft)?;
        let mut table = DraftTable::default();
        let is_inherited = settings.remove("queue-type").is_none() && queue.kind.is_none() && kind != "classic";
        table
            .set("type", kind)
            .because(if is_inherited { "the vhost's default" } else { "" })
            .placeholder(queue.is_guessed);
        match queue.durable {
            Some(false) if self.is_4_3 || subject == Subject::Quorum => {
                self.draft.ignore(format!("that `{name}` is not durable, which the broker would refuse"));
            }
            Some(false) => drop(table.set("durable", false)),
            _ => {}
        }
        let millis: Convert = |value| Some(duration(Duration::from_millis(whole(value)?.try_into().ok()?)));
        let number: Convert = |value| whole(value).map(Value::from);
        settings.retain(|key, decided| key != "max-priority" || whole(&decided.value) != Some(0));
        let has_target = self.dead_letter(name, &mut settings, definitions, &mut table)?;
        let quorum = subject == Subject::Quorum;
        let conversions: [(&str, &str, bool, Convert); 9] = [
            ("dead-letter-strategy", "dead_letter_strategy", quorum && has_target, text),
            ("message-ttl", "ttl", true, millis),
            ("expires", "expires", true, millis),
            ("max-length", "max_length", true, number),
            ("max-length-bytes", "max_bytes", true, number),
            ("overflow", "overflow", true, text),
            ("delivery-limit", "delivery_limit", quorum, number),
            ("max-priority", "max_priority", !quorum, number),
            ("single-active-consumer", "single_active_consumer", true, |value| value.as_bool().map(Value::from)),
        ];
        for (theirs, ours, _, convert) in conversions.into_iter().filter(|conversion| conversion.2) {
            if let Some(Decided { value, by }) = settings.remove(theirs) {
                table.set(ours, convert(&value).ok_or_else(|| invalid(theirs, name))?).because(by);
            }
        }
        if quorum
            && self.is_4_3
            && settings.get("delayed-retry-type").is_some_and(|kind| kind.value == "all")
            && settings.contains_key("delayed-retry-min")
        {
            settings.remove("delayed-retry-type");
            for (theirs, ours) in
                [("delayed-retry-min", "delayed_retry.min"), ("delayed-retry-max", "delayed_retry.max")]
            {
                if let Some(Decided { value, by }) = settings.remove(theirs) {
                    table.set(ours, millis(&value).ok_or_else(|| invalid(theirs, name))?).because(by);
                }
            }
        }
        if (quorum || !self.is_4_3)
            && let Some(Decided { value, .. }) = settings.remove("consumer-timeout")
        {
            let timeout = whole(&value).and_then(|millis| millis.try_into().ok());
            self.timeouts.insert(name.clone(), timeout.ok_or_else(|| invalid("consumer-timeout", name))?);
        }
        self.draft.table("queue", name).extend(&table);
        settings.remove("alternate-exchange");
        self.ignore_rest("queue", queue, settings);
        Ok(())
    }

    /// Says whether the queue has a dead-letter target.
    fn dead_letter(
        &mut self,
        queue: &str,
        settings: &mut ResolvedSettings,
        definitions: &Definitions,
        table: &mut DraftTable,
    ) -> Result<bool, Problem> {
        let Some(Decided { value, by }) = settings.remove("dead-letter-exchange") else { return Ok(false) };
        let exchange = value.as_str().ok_or_else(|| invalid("dead-letter-exchange", queue))?;
        let key = settings.remove("dead-letter-routing-key");
        let is_modelled = |queue| matches!(definitions.queue_type(queue), "classic" | "quorum");
        let named = || definitions.queues.iter().find(|queue| key.as_ref().is_some_and(|key| key.value == queue.name));
        if exchange.is_empty()
            && let Some(target) = named().filter(|queue| is_modelled(queue))
        {
            table.set("dead_letter", &target.name).because(by);
            return Ok(true);
        }
        self.routes_by_queue_name |= exchange.is_empty() && key.is_none();
        let (exchange, remark) = match exchange {
            "" => (DEFAULT_EXCHANGE, "The exchange with no name, which routes to the queue that the key names."),
            name => (name, "Missing from the file, or ignored. Dead letters that are sent here reach no queue."),
        };
        if !self.draft.has("exchange", exchange) {
            self.draft.table("exchange", exchange).remark(remark);
        }
        table.set("dead_letter_exchange", exchange).because(by);
        if let Some(Decided { value, by }) = key {
            let key = text(&value).ok_or_else(|| invalid("dead-letter-routing-key", queue))?;
            table.set("dead_letter_routing_key", key).because(by);
        }
        Ok(true)
    }

    fn ignore_rest(&mut self, section: &str, resource: &Resource, settings: ResolvedSettings) {
        if resource.auto_delete == Some(true) {
            self.draft.ignore(format!("`auto_delete` on the {section} `{}`", resource.name));
        }
        for (key, Decided { by, .. }) in settings {
            self.draft.ignore(match by.as_str() {
                "" => format!("`x-{key}` on the {section} `{}`", resource.name),
                by => format!("`{key}` in the {by}"),
            });
        }
    }

    fn binding(&mut self, binding: &ExportedBinding) {
        let ExportedBinding { source, destination, .. } = binding;
        let section = if binding.destination_type.starts_with('e') { "exchange" } else { "queue" };
        let has_destination = match section {
            "exchange" => self.routing.contains_key(destination),
            _ => self.draft.has(section, destination),
        };
        let written = match self.routing.get(source) {
            // Every queue has this binding.
            None if source.is_empty() => return,
            None => Err("its source is missing or ignored"),
            Some(_) if !has_destination => Err("its destination is missing or ignored"),
            Some(routing) => inline(binding, routing),
        };
        match written {
            Ok(table) => self.bind(section, destination, table),
            Err(why) => self.draft.ignore(format!("a binding from `{source}` to the {section} `{destination}`: {why}")),
        }
    }

    fn bind(&mut self, section: &'static str, name: &str, table: InlineTable) {
        self.bindings.entry((section, name.into())).or_default().insert(table.to_string(), table);
    }

    /// A scenario has one consumer timeout for all its queues.
    fn consumer_timeout(&mut self) {
        let Some((queue, &least)) = self.timeouts.iter().min_by_key(|timeout| timeout.1) else { return };
        let is_shared = self.draft.names("queue").all(|name| self.timeouts.get(name) == Some(&least));
        self.draft
            .broker()
            .set("consumer_timeout", duration(Duration::from_millis(least)))
            .because(format!("that of the queue `{queue}`"));
        if !is_shared {
            self.draft.ignore("that the queues differ in their consumer timeout: all get the shortest");
        }
    }

    fn finish(mut self) {
        self.consumer_timeout();
        if self.routes_by_queue_name {
            for name in Vec::from_iter(self.draft.names("queue").map(String::from)) {
                self.bind("queue", &name, InlineTable::from_iter([("exchange", DEFAULT_EXCHANGE), ("key", &name)]));
            }
        }
        for ((section, name), bindings) in self.bindings {
            let mut list = Array::from_iter(bindings.into_values());
            if list.len() > 1 {
                list.iter_mut().for_each(|binding| binding.decor_mut().set_prefix("\n  "));
                list.set_trailing_comma(true);
                list.set_trailing("\n");
            }
            self.draft.table(section, &name).set("bind", list);
        }
    }
}

type Convert = fn(&Json) -> Option<Value>;

fn text(value: &Json) -> Option<Value> {
    value.as_str().map(Value::from)
}

fn invalid(key: &str, queue: &str) -> Problem {
    Problem::new(format!("`{key}` of the queue `{queue}` has a value that RabbitMQ would refuse"))
}

fn inline(binding: &ExportedBinding, routing: &str) -> Result<InlineTable, &'static str> {
    let mut table = InlineTable::from_iter([("exchange", &binding.source)]);
    match routing {
        "direct" | "topic" => drop(table.insert("key", (&binding.routing_key).into())),
        "consistent-hash" => {
            table.insert("weight", binding.routing_key.parse::<i64>().map_err(|_| "its key is no weight")?.into());
        }
        "headers" => {
            let mut headers = InlineTable::new();
            for (name, value) in &binding.arguments {
                let value = text(value).or(value.as_bool().map(Value::from)).or(value.as_i64().map(Value::from));
                let value = value.ok_or("a header is not text, a whole number, true or false")?;
                match name.as_str() {
                    "x-match" => table.insert("match", value),
                    name => headers.insert(name, value),
                };
            }
            headers.sort_values();
            table.insert("headers", headers.into());
        }
        _ => {}
    }
    Ok(table)
}
