//! Reads a retry policy.

use super::{Read, Table};
use crate::base::time::NEVER;
use crate::scenario::key::KeyRow;
use crate::scenario::keys::retry::{BASE, *};
use crate::scenario::keys::{VIAS, budget};
use crate::scenario::*;

pub fn retry(table: &Table, scenario: &Scenario, from: &[usize]) -> Read<Retry> {
    let via = table.get(&VIA).map_err(|problem| match table.has(&VIA) {
        true => problem,
        false => problem.help("it says where a message waits").suggest("", VIAS.iter().map(|via| via.0)),
    })?;
    let offered = table.context.dialect.retries_via;
    if !offered.contains(&via) {
        let offered = Vec::from_iter(VIAS.iter().filter(|via| offered.contains(&via.1)).map(|via| via.0)).join(", ");
        return Err(table
            .problem(&VIA, format!("{} has no such way to retry", scenario.broker.kind.product()))
            .help(format!("it has: {offered}")));
    }
    let mut retry = Retry {
        attempts: table.get(&ATTEMPTS)?,
        base: 0,
        multiplier: 1.0,
        cap: NEVER,
        delays: Vec::new(),
        jitter: Jitter::None,
        budget: table.nested(&BUDGET, |table| {
            Ok(Budget { tokens: table.get(&budget::TOKENS)? as f64, refill: table.get(&budget::REFILL)? })
        })?,
        via,
        wait_queues: Vec::new(),
    };
    let no_wait = table.optional(&BASE)? == Some(0);
    let wait_keys: [&KeyRow; 5] = [&BASE, &MULTIPLIER, &CAP, &DELAYS, &JITTER];
    let wait_keys = &wait_keys[usize::from(no_wait)..];
    match via {
        Via::Republish => table.refuse_idle(wait_keys, &VIA, "a republish does not wait")?,
        Via::DeadLetter if from.iter().any(|&queue| scenario.queues[queue].dead_letter.is_none()) => {
            let problem = table.problem(&VIA, "the consumer's queue has no dead-letter target to reject into");
            return Err(problem.help("dead-letter it to a queue with a `ttl` that dead-letters back"));
        }
        Via::DeadLetter => table.refuse_idle(wait_keys, &VIA, "the `ttl` in the dead-letter loop sets the wait")?,
        _ => read_waits(table, &mut retry)?,
    }
    Ok(retry)
}

fn read_waits(table: &Table, retry: &mut Retry) -> Read<()> {
    retry.jitter = table.get(&JITTER)?;
    retry.cap = table.get(&CAP)?;
    match table.optional(&DELAYS)? {
        Some(delays) if delays.is_empty() => return Err(table.problem(&DELAYS, "list at least one wait")),
        Some(_) if retry.jitter == Jitter::Decorrelated => {
            return Err(table.problem(&DELAYS, "decorrelated jitter makes its own waits from `base` and `cap`"));
        }
        Some(delays) => {
            table.refuse_idle(&[&BASE, &MULTIPLIER], &DELAYS, "`delays` lists the waits")?;
            retry.delays = delays;
        }
        None if retry.jitter == Jitter::Decorrelated => {
            table.refuse_idle(&[&MULTIPLIER], &JITTER, "decorrelated jitter grows by its own rule")?;
            retry.base = table.get(&BASE)?;
        }
        None => {
            retry.base = table.get(&BASE)?;
            retry.multiplier = table.get(&MULTIPLIER)?;
        }
    }
    Ok(())
}
