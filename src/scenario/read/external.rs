//! Reads a producer's payload, and what live mode needs to know of the user's own consumer.

use std::sync::Arc;

use super::{Context, Read, Table};
use crate::scenario::keys::consumer::{EXTERNAL, REPLIES};
use crate::scenario::keys::producer::{BODY, CONTENT_TYPE, SIZE};
use crate::scenario::tree::Node;
use crate::scenario::*;

/// AMQP holds names and content types in short strings.
const NAME_BYTES_MAX: usize = 255;
pub const ONLY_EXISTING: &str = "this has an effect only if the target has `existing = true`";

pub fn bodies(node: &Node, context: &Context) -> Read<Arc<[String]>> {
    match (node.entries(), node.get("file")) {
        (None, _) => Ok([values::text(node)?].into()),
        (Some(entries), Some(_)) if entries.len() == 1 => context.data.bodies(node),
        _ => Err(node.problem("expected text, or { file = \"bodies.jsonl\" }").help("put JSON in single quotes")),
    }
}

pub fn replies(node: &Node) -> Read<Replies> {
    let text = |key| match node.get(key).map(values::text).transpose()? {
        Some(text) if text.len() > NAME_BYTES_MAX => Err(node.problem(format!("the limit is {NAME_BYTES_MAX} bytes"))),
        text => Ok(text),
    };
    match (node.entries().map(|entries| entries.len()), text("exchange")?, text("key")?, text("topic")?) {
        (None, ..) => values::choice(node, &[("reply-to", ())]).map(|()| Replies::ReplyTo),
        (Some(1), Some(name), None, None) => Ok(Replies::Exchange { name, key: String::new() }),
        (Some(2), Some(name), Some(key), None) => Ok(Replies::Exchange { name, key }),
        (Some(1), None, None, Some(topic)) => Ok(Replies::Topic(topic)),
        _ => Err(node.problem("expected \"reply-to\", { exchange = \"x\", key = \"k\" } or { topic = \"t\" }")),
    }
}

pub fn payload(table: &Table, is_existing: bool) -> Read<Payload> {
    if table.has(&BODY) {
        table.refuse(&[&SIZE], "the `body` decides the size")?;
    }
    if !is_existing {
        table.refuse(&[&CONTENT_TYPE], ONLY_EXISTING)?;
    }
    let content_type = table.optional(&CONTENT_TYPE)?;
    if content_type.as_ref().is_some_and(|text| text.len() > NAME_BYTES_MAX) {
        return Err(table.problem(&CONTENT_TYPE, format!("the limit is {NAME_BYTES_MAX} bytes")));
    }
    Ok(Payload { bodies: table.optional(&BODY)?.unwrap_or_default(), content_type, key: None })
}

/// The mean size of the bodies as they are sent, if there are any.
pub fn body_size(payload: &Payload) -> Option<u64> {
    let size = |body: &String| body.len() + body.matches("{{id}}").count() * (ID_BYTES - "{{id}}".len());
    payload.bodies.iter().map(size).sum::<usize>().checked_div(payload.bodies.len()).map(|size| size as u64)
}

pub fn external(table: &Table, scenario: &Scenario) -> Read<Option<External>> {
    if !table.get(&EXTERNAL)? {
        return table.refuse_idle(&[&REPLIES], &EXTERNAL, "the consumer is not `external`").map(|()| None);
    }
    let replies = table.optional(&REPLIES)?;
    match (&replies, scenario.has_topics()) {
        (Some(Replies::Topic(_)), false) => {
            Err(table.problem(&REPLIES, "this broker has no topics").help("write \"reply-to\", or name an exchange"))
        }
        (Some(Replies::ReplyTo | Replies::Exchange { .. }), true) => {
            Err(table.problem(&REPLIES, "on this broker replies go to a topic").help("write { topic = \"NAME\" }"))
        }
        _ => Ok(Some(External { replies, group: table.name() })),
    }
}
