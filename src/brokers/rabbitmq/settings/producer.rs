//! Reads how a producer publishes.

use super::keys::producer::*;
use crate::scenario::dialect::ProducerRoute;
use crate::scenario::keys::producer::{ARRIVALS, RESEND, TO};
use crate::scenario::read::{Read, Table, cluster};
use crate::scenario::{Place, Producer, Scenario};

pub fn route(table: &Table) -> Read<Option<ProducerRoute>> {
    if table.has(&TO) {
        table.refuse(&[&EXCHANGE, &ROUTING_KEY], "`to` already names the queue; remove or `unset` one of the two")?;
    }
    let Some(exchange) = table.optional(&EXCHANGE)? else { return Ok(None) };
    Ok(Some((Place::Exchange(exchange), table.get(&ROUTING_KEY)?)))
}

pub fn producer(table: &Table, producer: &mut Producer, scenario: &Scenario) -> Read<()> {
    if !scenario.exchanges.iter().any(|exchange| exchange.delayed) {
        table.refuse(&[&DELAY], "only an exchange with type = \"delayed\" holds messages back")?;
    }
    if table.has(&TO) {
        table.refuse_idle(&[&DELAY], &TO, "`to` bypasses the delayed exchange")?;
    }
    let (resends, restarts) = (producer.resend.is_some(), table.context.restarts_broker());
    (producer.confirm, producer.mandatory) = table.listing_before(&ARRIVALS, || {
        Ok((table.get_if(resends || restarts, &CONFIRM)?, table.get_if(resends, &MANDATORY)?))
    })?;
    if !producer.confirm {
        table.refuse_idle(&[&RESEND], &CONFIRM, "without confirms an outbox cannot tell what arrived")?;
        producer.resend = None;
    }
    if producer.mandatory && matches!(producer.to, Place::Exchange(exchange) if scenario.exchanges[exchange].delayed) {
        return Err(table.problem(&MANDATORY, "a delayed exchange would return every message, routable or not"));
    }
    producer.node = cluster::node(table, &NODE, &scenario.broker)?;
    producer.ttl = table.get(&TTL)?;
    producer.delay = table.get(&DELAY)?;
    producer.priority = table.optional(&PRIORITY)?.map(|priority| priority as u8);
    producer.headers = table.optional(&HEADERS)?.unwrap_or_default();
    producer.persistent = table.get_if(restarts, &PERSISTENT)?;
    Ok(())
}
