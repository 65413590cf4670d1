//! Time, chance, paths, units, containers and errors. They know nothing of queues.

pub mod failure;
pub mod growth;
pub mod path;
pub mod pool;
pub mod problem;
pub mod random;
pub mod stamp;
pub mod statistics;
pub mod text;
pub mod time;
pub mod timers;
pub mod units;
