//! Reads exchanges, and the bindings to them.

use super::NO_DELAY_PLUGIN;
use super::keys::bind::*;
use super::keys::exchange::*;
use crate::scenario::key::KeyRow;
use crate::scenario::read::{Read, Table};
use crate::scenario::*;

pub fn exchange(table: &Table, broker: &Broker) -> Read<Exchange> {
    let plain = table.get(&TYPE)?;
    let kind = match plain {
        Some(kind) => table.refuse_idle(&[&DELAYED_TYPE], &TYPE, "the type is not \"delayed\"").map(|()| kind)?,
        None if broker.version == Version::V4_3 => return Err(table.problem(&TYPE, NO_DELAY_PLUGIN)),
        None => table.get(&DELAYED_TYPE)?.unwrap_or(ExchangeKind::Direct),
    };
    let alternate = table.optional(&ALTERNATE)?;
    let (delayed, durable) = (plain.is_none(), table.get_if(table.context.restarts_broker(), &DURABLE)?);
    Ok(Exchange {
        name: table.name(),
        kind,
        delayed,
        alternate,
        existing: table.get(&EXISTING)?,
        durable,
        bindings: Vec::new(),
    })
}

/// Adds the bindings of a queue or an exchange to the exchanges that they name.
pub fn bind(tables: &[Table], to: Place, exchanges: &mut [Exchange]) -> Read<()> {
    for table in tables {
        let exchange = &mut exchanges[table.get(&EXCHANGE)?];
        let key = table.get(&KEY)?;
        let mut binding = Binding { to, key, weight: 1, headers: Headers::new(), match_any: false, match_x: false };
        if exchange.kind == ExchangeKind::Headers {
            binding.headers = table.optional(&HEADERS)?.unwrap_or_default();
            (binding.match_any, binding.match_x) = match binding.headers.remove("x-match") {
                Some(_) => return Err(table.problem(&HEADERS, "write match = \"any\" beside `headers`, not x-match")),
                None => table.get(&MATCH)?,
            };
        } else {
            table.refuse(&[&HEADERS, &MATCH], "only a headers exchange matches on headers")?;
        }
        if exchange.kind == ExchangeKind::ConsistentHash {
            // RabbitMQ takes the weight from the binding key.
            let weight: &KeyRow = if table.has(&WEIGHT) { &WEIGHT } else { &KEY };
            binding.weight = table.optional_as(weight, WEIGHT.value_type)?.unwrap_or(1) as u32;
        } else {
            table.refuse(&[&WEIGHT], "only a consistent-hash exchange has weights")?;
        }
        exchange.bindings.push(binding);
    }
    Ok(())
}
