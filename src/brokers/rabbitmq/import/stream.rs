//! The consumers of Spring Cloud Stream's binder for RabbitMQ.

use crate::base::problem::Problem;
use crate::brokers::import::draft::{Draft, DraftTable};
use crate::brokers::import::spring::types::{COUNT, FLAG, TEXT, WORD};
use crate::brokers::import::spring::{Properties, stream};

const BINDER: &str = "rabbit.";

pub fn is_used(properties: &Properties) -> bool {
    properties.under(stream::PREFIX).next().is_some()
}

/// The settings of each input binding, with its queue. The only binding goes for all queues if none has its name.
pub fn consumers(
    properties: &mut Properties,
    queues: &[String],
    draft: &mut Draft,
) -> Result<Vec<(Option<String>, DraftTable)>, Problem> {
    let (bindings, mut consumers) = (stream::inputs(properties)?, Vec::new());
    for binding in &bindings {
        let prefix = binding.take(properties, BINDER, "prefix", TEXT)?.value.unwrap_or_default();
        let group = binding.group.as_deref().unwrap_or("anonymous");
        let queue = match binding.take(properties, BINDER, "queue-name-group-only", FLAG)?.value {
            Some(true) => format!("{prefix}{group}"),
            _ => format!("{prefix}{}.{group}", binding.destination),
        };
        if !queues.contains(&queue) && bindings.len() > 1 {
            draft.ignore(format!("the binding `{}`: there is no queue `{queue}`", binding.name));
            continue;
        }
        let mut table = binding.consumer(properties)?;
        let prefetch = binding.take(properties, BINDER, "prefetch", COUNT)?;
        table.set_found("prefetch", prefetch.value.unwrap_or(1), &prefetch);
        let (ack, requeue) = (
            binding.take(properties, BINDER, "acknowledge-mode", WORD)?,
            binding.take(properties, BINDER, "requeue-rejected", FLAG)?,
        );
        // After its last retry, a message is always rejected.
        let requeues = requeue.value == Some(true) && table.get("retry.attempts").is_none();
        match ack.value.as_deref() {
            Some("none") => table.set_found("auto_ack", true, &ack),
            Some("manual") => {
                table.set("on_failure", "reject").placeholder(true).because("in manual mode your code decides")
            }
            _ => table.set_found("on_failure", if requeues { "requeue" } else { "reject" }, &requeue),
        };
        consumers.push((queues.contains(&queue).then_some(queue), table));
    }
    Ok(consumers)
}
