//! What runs a scenario on any broker: the clients, the meters, and the loop that drives them.

pub mod broker;
pub mod client;
pub mod jitter;
pub mod live;
pub mod metrics;
pub mod port;
pub mod sim;
pub mod world;
