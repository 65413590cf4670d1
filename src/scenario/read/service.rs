//! Reads a service.

use super::{Read, Table};
use crate::scenario::Service;
use crate::scenario::keys::service::*;

pub fn service(table: &Table) -> Read<Service> {
    if !table.has(&RATE_LIMIT) {
        table.refuse(&[&RATE_BURST], "this needs a `rate_limit`")?;
    }
    Ok(Service {
        name: table.name(),
        rate_limit: table.get(&RATE_LIMIT)?,
        rate_burst: table.optional(&RATE_BURST)?,
        latency: table.get(&LATENCY)?,
        concurrency: table.get(&CONCURRENCY)?,
        max_waiting: table.get(&MAX_WAITING)?,
        failure: table.get(&FAILURE)?,
        state: table.get(&STATE)?,
        cancel_on_timeout: table.get(&CANCEL_ON_TIMEOUT)?,
        contention: table.get(&CONTENTION)?,
        knee: table.get(&KNEE)?,
    })
}
