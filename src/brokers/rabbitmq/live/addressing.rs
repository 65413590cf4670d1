//! Turns the clients' publishes into addressed AMQP messages.

use std::sync::Arc;

use lapin::BasicProperties;

use super::amqp::label::Label;
use super::amqp::publisher::{Address, Publish, Template};
use super::amqp::topology::{Names, header_table};
use crate::base::time::{NEVER, Time};
use crate::engine::metrics::Worker;
use crate::engine::port::{Envelope, Onward};
use crate::engine::world::RunContext;
use crate::scenario::lanes::pick_shard;
use crate::scenario::routing::{self, Stop};
use crate::scenario::{ExchangeKind, Place, Producer};

pub struct Addressing {
    names: Names,
    templates: Vec<Arc<Template>>,
    /// For each producer that sends to an exchange.
    exchanges: Vec<Option<Arc<Address>>>,
    lanes: Vec<Arc<Address>>,
    /// For each queue, the shard that is next for a message with no key.
    turns: Vec<u64>,
}

fn address(exchange: &str, routing_key: &str) -> Address {
    Address { exchange: exchange.into(), routing_key: routing_key.into(), routes_by_key: false, returns: true }
}

pub fn properties_of(producer: &Producer) -> BasicProperties {
    // A consistent-hash exchange reads the correlation id, which a message's key replaces.
    let mut properties = BasicProperties::default()
        .with_delivery_mode(1 + u8::from(producer.persistent))
        .with_correlation_id(producer.routing_key.as_str().into());
    if let Some(priority) = producer.priority {
        properties = properties.with_priority(priority);
    }
    if !producer.headers.is_empty() {
        properties = properties.with_headers(header_table(&producer.headers));
    }
    properties
}

fn template(producer: &Producer) -> Arc<Template> {
    Arc::new(Template { body: vec![b'x'; producer.size as usize], properties: properties_of(producer) })
}

impl Addressing {
    pub fn new(ctx: &RunContext, names: &Names) -> Self {
        let scenario = &ctx.settings;
        let to_exchange = |producer: &Producer| {
            let Place::Exchange(exchange) = producer.to else { return None };
            let stops = routing::route(scenario, producer.to, &producer.routing_key, &producer.headers, false);
            Some(Arc::new(Address {
                routes_by_key: scenario.exchanges[exchange].kind == ExchangeKind::ModulusHash,
                returns: !stops.iter().any(|stop| matches!(stop, Stop::Delay(_))),
                ..address(&names.exchanges[exchange], &producer.routing_key)
            }))
        };
        Self {
            names: names.clone(),
            templates: scenario.producers.iter().map(template).collect(),
            exchanges: scenario.producers.iter().map(to_exchange).collect(),
            lanes: ctx.settings.lanes().all.iter().map(|lane| Arc::new(address(&names.direct, &lane.name))).collect(),
            turns: vec![0; scenario.queues.len()],
        }
    }

    fn address_of_queue(&mut self, ctx: &RunContext, queue: usize, envelope: Envelope) -> Arc<Address> {
        let key = ctx.recorder.message(envelope.message).key();
        let shard = pick_shard(ctx.settings.queues[queue].shards, key, &mut self.turns[queue]);
        self.lanes[ctx.settings.lanes().of(queue).start + shard].clone()
    }

    fn publish_to(
        &self,
        ctx: &RunContext,
        envelope: Envelope,
        address: Arc<Address>,
        ttl: Time,
        delay: Time,
    ) -> Publish {
        let message = ctx.recorder.message(envelope.message);
        let template = self.templates[usize::from(message.producer)].clone();
        Publish {
            label: Label::new(envelope, message.created),
            due: ctx.now(),
            template,
            address,
            key: message.key(),
            ttl,
            delay,
            awaited: false,
        }
    }

    pub fn for_producer(&mut self, ctx: &RunContext, producer: usize, envelope: Envelope) -> Publish {
        let settings = &ctx.settings.producers[producer];
        let address = match (&self.exchanges[producer], settings.to) {
            (Some(address), _) => address.clone(),
            (None, Place::Queue(queue) | Place::Exchange(queue)) => self.address_of_queue(ctx, queue, envelope),
        };
        Publish {
            awaited: settings.resend.is_some(),
            ..self.publish_to(ctx, envelope, address, settings.ttl, settings.delay)
        }
    }

    pub fn for_replay(&mut self, ctx: &RunContext, queue: usize, envelope: Envelope) -> Publish {
        let address = self.address_of_queue(ctx, queue, envelope);
        self.publish_to(ctx, envelope, address, NEVER, 0)
    }

    /// For a message that a consumer sends on.
    pub fn for_consumer(&mut self, ctx: &RunContext, worker: Worker, envelope: Envelope, to: Onward) -> Publish {
        let lane = worker.lane;
        let source = &ctx.settings.lanes().all[lane].name;
        let (address, ttl, delay) = match to {
            Onward::Exchange(exchange) => {
                let key = &ctx.settings.consumers[worker.consumer].routing_key;
                (Arc::new(address(&self.names.exchanges[exchange as usize], key)), NEVER, 0)
            }
            Onward::Tail => (self.lanes[lane].clone(), NEVER, 0),
            Onward::Delayed(wait) => {
                let exchange = self.names.delay.as_deref().unwrap_or_default();
                (Arc::new(Address { returns: false, ..address(exchange, source) }), NEVER, wait)
            }
            Onward::Queue { queue, ttl } => {
                match &self.names.entry_exchanges[ctx.settings.lanes().of(queue as usize).start] {
                    Some(entry) => (Arc::new(address(entry, source)), ttl, 0),
                    None => (self.address_of_queue(ctx, queue as usize, envelope), ttl, 0),
                }
            }
        };
        self.publish_to(ctx, envelope, address, ttl, delay)
    }
}
