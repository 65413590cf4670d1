//! The keys of an event.

use crate::base::path::Path;
use crate::base::time::Time;
use crate::scenario::Restart::{self, *};
use crate::scenario::read::{Context, Read};
use crate::scenario::tree::{Node, Value};
use crate::scenario::types::*;
use crate::scenario::{Portion, values};

/// A consumer written as `consumer.NAME` or as its name alone.
pub const NAMED_CONSUMER: InContext<usize> = InContext(|node, context| {
    let text = values::text(node)?;
    let name = match Path::parse(&text) {
        Ok(Path(parts)) if parts.len() > 1 && parts[0].eq_ignore_ascii_case("consumer") => parts[1..].join("."),
        _ => text,
    };
    context.find("consumer", &Node::new(Value::Text(name), &node.origin))
});

fn named_consumers(node: &Node, context: &Context) -> Read<Vec<usize>> {
    let consumers = values::list(node).iter().map(|item| NAMED_CONSUMER.read(item, context));
    match consumers.collect::<Read<indexmap::IndexSet<_>>>()? {
        consumers if consumers.is_empty() => Err(node.problem("list at least one consumer")),
        consumers => Ok(Vec::from_iter(consumers)),
    }
}

crate::keys! {
    mod event "event" {
        /// When it starts: a time since the start of the run, or a [clock time](recorded.md#clock-time)
        AT "at": Time = MOMENT, required();
        /// How long it lasts. Then it is undone. Without `for`, a change or a crash stays to the end
        FOR "for": Time = TIME, aliases(&["duration"]);
        /// Repeats the event, with this much time between its starts
        EVERY "every": Time = POSITIVE_TIME;
        /// When the repeats stop
        UNTIL "until": Time = MOMENT;
        /// The settings that it changes: `set.PATH = VALUE`, for rates, shares, times, counts, limits and states. Any
        /// other setting is refused, with a list of those that can change
        SET "set": () = Holds::Settings;
        /// Changes the values in `set` gradually, over this much time
        OVER "over": Time = TIME, off("0");
        /// Restarts the broker, which is down `for` that long. `clean` writes to disk first. `kill` loses confirms on
        /// their way, and [what a classic queue has not yet written](model.md#rabbitmq). `power-loss` also loses what a
        /// classic queue received in the last `sync_interval`
        RESTART "restart": Restart = OneOf(&[("clean", Clean), ("kill", Kill), ("power-loss", PowerLoss)]);
        /// A queue, whose ready messages are dropped. It does nothing while the broker is down
        PURGE "purge": usize = DESTINATION;
        /// Moves what is ready in one queue at that moment to another, with fresh attempt counts. `for` stops it
        REPLAY "replay": () = Holds::Table(&replay::TABLE);
        /// The consumers that crash: `"consumer.NAME"`, or a list of them. Work in progress is lost, and the broker
        /// takes back what was unacked
        CRASH "crash": Vec<usize> = InContext(named_consumers);
        /// How many of each consumer crash, lowest-numbered first, or with `fail_node` those on that node. A share, such as `"33%"`, is of those that are running,
        /// rounded up. Instances that are added later are not affected
        INSTANCES "instances": Portion = Plain(|node| values::portion(node, 1)), off("'unlimited'"), default_in_words("all"),
            aliases(&["concurrency", "replicas", "consumers"]);
        /// The consumer to deploy: `"consumer.NAME"`, or a table. Replaces every instance by [Kubernetes' rolling
        /// update](model.md#deploys)
        DEPLOY "deploy": usize = OrTable(NAMED_CONSUMER, &deploy::TABLE);
    }

    mod deploy "deploy" {
        /// The consumer to deploy
        CONSUMER "consumer": usize = NAMED_CONSUMER, required();
        /// How many extra instances may be starting (`maxSurge`). A share is rounded up
        SURGE "surge": Portion = Plain(|node| values::portion(node, 0)), default("'25%'"), aliases(&["max_surge", "maxSurge"]);
        /// How many instances may be missing (`maxUnavailable`). A share is rounded down
        UNAVAILABLE "unavailable": Portion = Plain(|node| values::portion(node, 0)), default("'25%'"),
            aliases(&["max_unavailable", "maxUnavailable"]);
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
