//! Live mode on a real RabbitMQ, over AMQP 0-9-1.

mod addressing;
mod amqp;
mod calibrate;
mod external;

mod session;
mod support;
mod tracker;
mod transport;

pub use self::amqp::endpoint::Endpoint;
pub use self::session::AmqpSession;
use crate::base::problem::Problem;
use crate::engine::live::LiveMode;

pub static MODE: LiveMode = LiveMode {
    product: "RabbitMQ",
    schemes: super::URL_SCHEMES,
    obstacle: support::obstacle,
    example_url: "amqp://USER:PASSWORD@HOST",
    connector: |url, credentials| {
        if credentials.client_config.is_some() {
            return Err(Problem::new("--client-config is for Kafka").help("RabbitMQ takes its login from the URL"));
        }
        let endpoint = Endpoint::new(url, credentials.authorities)?;
        Ok(Box::new(|| Ok(Box::new(AmqpSession::open(endpoint)?))))
    },
};
