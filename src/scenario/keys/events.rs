//! The keys of an event.

use crate::base::path::Path;
use crate::base::time::Time;
use crate::scenario::Restart::{self, *};
use crate::scenario::tree::{Node, Value};
use crate::scenario::types::*;
use crate::scenario::{UNLIMITED, values};

/// A consumer written as `consumer.NAME` or as its name alone.
pub const NAMED_CONSUMER: InContext<usize> = InContext(|node, context| {
    let text = values::text(node)?;
    let name = match Path::parse(&text) {
        Ok(Path(parts)) if parts.len() > 1 && parts[0].eq_ignore_ascii_case("consumer") => parts[1..].join("."),
        _ => text,
    };
    context.find("consumer", &Node::new(Value::Text(name), &node.origin))
});

crate::keys! {
    mod event "event" {
        /// When it starts
        AT "at": Time = TIME, required();
        /// Then it is undone. Without it, a change or a crash is for good
        FOR "for": Time = TIME, aliases(&["duration"]);
        /// It repeats at this step
        EVERY "every": Time = POSITIVE_TIME;
        /// No repeat starts from here on
        UNTIL "until": Time = POSITIVE_TIME;
        /// `set.PATH = VALUE`, for rates, shares, times, counts, limits and states. Any other setting is refused, with
        /// a list of those that can change
        SET "set": () = Holds::Settings;
        /// Makes `set` a linear ramp
        OVER "over": Time = TIME, off("0");
        /// Restarts the broker, which is down `for` that long. `clean` writes to disk first. `kill` loses confirms on
        /// their way, and [what a classic queue has not yet written](model.md#rabbitmq). `power-loss` also loses what a
        /// classic queue received in the last `sync_interval`
        RESTART "restart": Restart = OneOf(&[("clean", Clean), ("kill", Kill), ("power-loss", PowerLoss)]);
        /// A queue, whose ready messages are dropped. It does nothing while the broker is down
        PURGE "purge": usize = DESTINATION;
        /// Moves what is ready in one queue at that moment to another, with fresh attempt counts. `for` stops it
        REPLAY "replay": () = Holds::Table(&replay::TABLE);
        /// `"consumer.NAME"`. Work in progress is lost, and the broker takes back what was unacked
        CRASH "crash": usize = NAMED_CONSUMER;
        /// How many crash, lowest-numbered first. Instances that are added later are not affected
        INSTANCES "instances": u64 = WholeOrUnlimited(1, UNLIMITED - 1), off("'unlimited'"), default_in_words("all"),
            aliases(&["concurrency", "replicas", "consumers"]);
    }

    mod replay "replay" {
        /// The queue to take from
        FROM "from": usize = DESTINATION, required();
        /// The queue to send to
        TO "to": usize = DESTINATION, required(), aliases(&["queue"]);
        /// How fast it moves them
        RATE "rate": f64 = RATE_OR_UNLIMITED, default("'unlimited'");
    }
}
