//! Live mode on a real RabbitMQ, over AMQP 0-9-1.

mod addressing;
mod amqp;
mod calibrate;
mod journal;
mod session;
mod support;
mod tracker;
mod transport;

pub use self::amqp::endpoint::Endpoint;
pub use self::session::AmqpSession;
use crate::engine::live::LiveMode;

pub static MODE: LiveMode = LiveMode {
    product: "RabbitMQ",
    schemes: super::URL_SCHEMES,
    obstacle: support::obstacle,
    connector: |url, authorities| {
        let endpoint = Endpoint::new(url, authorities)?;
        Ok(Box::new(|| Ok(Box::new(AmqpSession::open(endpoint)?))))
    },
};
