//! RabbitMQ's definitions file, narrowed to one vhost. Users and permissions are never read.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::base::problem::{Problem, Source};

pub type Arguments = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with `queues`, `exchanges` and `bindings`")]
pub struct Definitions {
    rabbit_version: Option<Value>,
    rabbitmq_version: Option<Value>,
    #[serde(deserialize_with = "or_empty")]
    vhosts: Vec<Value>,
    #[serde(deserialize_with = "or_empty")]
    pub queues: Vec<Resource>,
    #[serde(deserialize_with = "or_empty")]
    pub exchanges: Vec<Resource>,
    #[serde(deserialize_with = "or_empty")]
    pub bindings: Vec<ExportedBinding>,
    #[serde(deserialize_with = "or_empty")]
    pub policies: Vec<Policy>,
    #[serde(deserialize_with = "or_empty")]
    pub parameters: Vec<Parameter>,
    /// An export of one vhost may have these two at its top.
    metadata: Value,
    default_queue_type: Option<String>,
    #[serde(skip)]
    pub vhost: Option<String>,
}

/// A queue or an exchange.
#[derive(Default, Deserialize)]
pub struct Resource {
    pub name: String,
    vhost: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub internal: Option<bool>,
    #[serde(default, deserialize_with = "arguments")]
    pub arguments: Arguments,
    /// Whether the file lacks it, so that its type is a guess.
    #[serde(skip)]
    pub is_guessed: bool,
}

impl Resource {
    pub fn exchange(name: &str, kind: &str) -> Self {
        Self { name: name.into(), kind: Some(kind.into()), ..Self::default() }
    }
}

#[derive(Deserialize)]
pub struct ExportedBinding {
    vhost: Option<String>,
    pub source: String,
    pub destination: String,
    pub destination_type: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub routing_key: String,
    #[serde(default, deserialize_with = "arguments")]
    pub arguments: Arguments,
}

#[derive(Clone, Deserialize)]
pub struct Policy {
    #[serde(default)]
    pub name: String,
    vhost: Option<String>,
    pub pattern: String,
    #[serde(rename = "apply-to")]
    pub apply_to: Option<String>,
    #[serde(default, deserialize_with = "priority")]
    pub priority: i64,
    #[serde(deserialize_with = "arguments")]
    pub definition: Arguments,
}

#[derive(Deserialize)]
pub struct Parameter {
    pub name: String,
    vhost: Option<String>,
    pub component: String,
    /// A shovel's or an upstream's holds passwords.
    pub value: Value,
}

fn or_empty<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

fn priority<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    let value = Value::deserialize(input)?;
    whole(&value).or(value.is_null().then_some(0)).ok_or_else(|| serde::de::Error::custom("expected a whole number"))
}

/// Templates that generate these files also write `5.0` and `"5"`.
pub fn whole(value: &Value) -> Option<i64> {
    let round = value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i64);
    value.as_i64().or(round).or_else(|| value.as_str()?.trim().parse().ok())
}

/// Erlang writes some tables as lists of pairs, and so an empty one as `[]`.
fn arguments<'de, D: Deserializer<'de>>(input: D) -> Result<Arguments, D::Error> {
    match Value::deserialize(input)? {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(Arguments::new()),
        pairs @ Value::Array(_) => Vec::<(String, Value)>::deserialize(pairs)
            .map(Arguments::from_iter)
            .map_err(|_| serde::de::Error::custom("expected an object")),
        _ => Err(serde::de::Error::custom("expected an object")),
    }
}

impl Definitions {
    pub fn read(source: &Source, wanted: Option<&str>) -> Result<Self, Problem> {
        let mut all: Self = serde_json::from_str(&source.text).map_err(|error| {
            // The library quotes a value of the wrong type, which might be a secret.
            let reason = error.to_string();
            let reason =
                reason.rsplit_once(", expected ").map(|(_, rest)| format!("expected {rest}")).unwrap_or(reason);
            Problem::new(format!("{} is not a RabbitMQ definitions file: {reason}", source.name))
        })?;
        all.vhost = all.choose_vhost(source, wanted)?;
        let is_chosen = |vhost: &Option<String>| vhost.is_none() || *vhost == all.vhost;
        all.queues.retain(|queue| is_chosen(&queue.vhost));
        all.exchanges.retain(|exchange| is_chosen(&exchange.vhost));
        all.bindings.retain(|binding| is_chosen(&binding.vhost));
        all.policies.retain(|policy| is_chosen(&policy.vhost));
        all.parameters.retain(|parameter| is_chosen(&parameter.vhost));
        all.add_internal_exchanges();
        // The broker exports in no fixed order.
        all.queues.sort_by(|a, b| a.name.cmp(&b.name));
        all.exchanges.sort_by(|a, b| a.name.cmp(&b.name));
        all.bindings.sort_by(|a, b| (&a.source, &a.routing_key).cmp(&(&b.source, &b.routing_key)));
        Ok(all)
    }

    /// For files that name some queues and say nothing more about the broker.
    pub fn invented(queues: impl Iterator<Item = String>) -> Self {
        let queue = |name| Resource { name, is_guessed: true, ..Resource::default() };
        Self { queues: BTreeSet::from_iter(queues).into_iter().map(queue).collect(), ..Self::default() }
    }

    /// `rabbitmqctl` leaves internal exchanges out, but a binding proves that both of its ends exist.
    fn add_internal_exchanges(&mut self) {
        let destinations =
            self.bindings.iter().filter(|it| it.destination_type.starts_with('e')).map(|it| &it.destination);
        let mut missing = BTreeSet::from_iter(self.bindings.iter().map(|it| &it.source).chain(destinations));
        self.exchanges.iter().for_each(|listed| _ = missing.remove(&listed.name));
        let mut bindings = std::collections::BTreeMap::<_, Vec<_>>::new();
        self.bindings.iter().for_each(|it| bindings.entry(&it.source).or_default().push(it));
        for name in missing.into_iter().filter(|name| !name.is_empty() && !name.starts_with("amq.")) {
            let any = |test: fn(&ExportedBinding) -> bool| {
                bindings.get(name).is_some_and(|own| own.iter().any(|it| test(it)))
            };
            let kind = match () {
                () if any(|it| it.arguments.contains_key("x-match")) => "headers",
                () if any(|it| it.routing_key.split('.').any(|word| matches!(word, "*" | "#"))) => "topic",
                () if any(|it| !it.routing_key.is_empty()) => "direct",
                () => "fanout",
            };
            self.exchanges.push(Resource { internal: Some(true), is_guessed: true, ..Resource::exchange(name, kind) });
        }
    }

    fn choose_vhost(&self, source: &Source, wanted: Option<&str>) -> Result<Option<String>, Problem> {
        // A vhost without queues is no choice, and most brokers have an empty `/`.
        let names = BTreeSet::from_iter(self.queues.iter().filter_map(|queue| queue.vhost.as_deref()));
        let listed = Vec::from_iter(names.iter().map(|name| format!("`{name}`"))).join(", ");
        match wanted {
            Some(name) if names.is_empty() || names.contains(name) => Ok(Some(name.into())),
            Some(name) => Err(Problem::new(format!("{} has no queues in a vhost named `{name}`", source.name))
                .help(format!("the choices are {listed}"))),
            None if names.len() <= 1 => Ok(names.first().map(|name| name.to_string())),
            None => Err(Problem::new(format!("{} has {} vhosts with queues: {listed}", source.name, names.len()))
                .help("choose one with --vhost NAME")),
        }
    }

    /// The major and minor version of the broker that wrote the file.
    pub fn version(&self) -> Option<(u32, u32)> {
        let written = self.rabbitmq_version.as_ref().or(self.rabbit_version.as_ref())?.to_string();
        let mut numbers = written.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    /// Whether a binding, an argument or a policy has this name.
    pub fn mentions(&self, name: &str) -> bool {
        let arguments = self.queues.iter().chain(&self.exchanges).map(|resource| &resource.arguments);
        let tables = arguments.chain(self.policies.iter().map(|policy| &policy.definition));
        tables.flat_map(Map::values).any(|value| value == name)
            || self.bindings.iter().any(|binding| binding.source == name || binding.destination == name)
    }

    /// The type that the queue gets when the file is loaded.
    pub fn queue_type<'a>(&'a self, queue: &'a Resource) -> &'a str {
        let stated = queue.arguments.get("x-queue-type").and_then(Value::as_str).or(queue.kind.as_deref());
        let can_replicate = queue.durable != Some(false) && queue.auto_delete != Some(true);
        // Up to 3.13, the broker writes the type of every queue that is not classic.
        let is_old_export = self.version().is_some_and(|version| version.0 < 4);
        let inherited = || self.default_queue_type().filter(|_| can_replicate && !is_old_export);
        stated.filter(|kind| *kind != "undefined").or_else(inherited).unwrap_or("classic")
    }

    fn default_queue_type(&self) -> Option<&str> {
        let vhost = self.vhosts.iter().filter(|vhost| vhost["name"].as_str() == self.vhost.as_deref());
        let holders = vhost.flat_map(|vhost| [&vhost["metadata"], vhost]).chain([&self.metadata]);
        let stated = holders.filter_map(|holder| holder["default_queue_type"].as_str());
        stated.chain(self.default_queue_type.as_deref()).find(|kind| *kind != "undefined")
    }
}
