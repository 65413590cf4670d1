//! The keys of a producer.

use std::sync::Arc;

use crate::base::random::TimeTaken;
use crate::base::time::Time;
use crate::scenario::types::{self, *};
use crate::scenario::variable::{Proposal, field};

const KEY_COUNT: Whole = Whole(1, 1_000_000_000);

crate::keys! {
    mod producer "producer" {
        /// The queue to send to
        TO "to": usize = DESTINATION, aliases(&["queue"]);
        /// Messages a second. A new rate applies at once, to the rest of the current gap
        RATE "rate": f64 = OrTable(types::RATE, &trace::TABLE),
            event(|s, i| field(&mut s.producers[i].rate)), unless(rate_is_fixed);
        /// [Callers that wait](model.md#callers-that-wait), in place of `rate`. Each sends a message, waits for its outcome,
        /// and thinks
        CLIENTS "clients": u64 = Whole(0, 1_000_000), event(|s, i| field(&mut s.producers[i].callers.as_mut()?.clients));
        /// How long a client pauses between two calls. It is a time taken
        THINK "think": TimeTaken = TIME_TAKEN, default("0"), event(|s, i| field(&mut s.producers[i].callers.as_mut()?.think));
        /// How long a client waits. The message stays in the system after that
        TIMEOUT "timeout": Time = POSITIVE_TIME_OR_UNLIMITED, default("'unlimited'");
        /// A client's tries at one call, the first included. Each try is a new message
        ATTEMPTS "attempts": u64 = WholeOrUnlimited(1, 65_535), default("1");
        /// How long a client waits before it tries again. It is a time taken
        BACKOFF "backoff": TimeTaken = TIME_TAKEN, default("0");
        /// How messages are spaced. `poisson` is at random, as from many independent users. `constant` is evenly, with
        /// the first at `start`
        ARRIVALS "arrivals": bool = OneOf(&[("poisson", true), ("constant", false)]), default("'poisson'");
        /// How many messages arrive together. The overall rate stays the same
        BURST "burst": u64 = Whole(1, 100_000_000), default("1");
        /// When it starts sending
        START "start": Time = MOMENT, default("0");
        /// When it stops
        STOP "stop": Time = MOMENT_OR_NEVER, off("'unlimited'");
        /// How many messages it sends in all. With no `rate`, all are sent at `start`
        COUNT "count": u64 = COUNT_OR_UNLIMITED, off("'unlimited'");
        /// The share of messages that no handler can process
        POISON "poison": f64 = SHARE, off("0"), event(|s, i| field(&mut s.producers[i].poison));
        /// How heavy these messages are. At 2, each takes twice the consumer's `processing`
        COST "cost": f64 = NUMBER, default("1");
        /// How many different keys, such as customer ids, the messages have. Each is equally likely. All producers
        /// share the same keys, and a later message is a newer update of its key
        KEYS "keys": u64 = OrTable(KEY_COUNT, &key_space::TABLE);
        /// The size of each message
        SIZE "size": u64 = BYTES, default("'1KiB'");
        /// [Text, or a file](your-service.md#your-payload) with one on each line, in place of `size`. `{{id}}` becomes the
        /// message's id, and `{{key}}` its key
        BODY "body": Arc<[String]> = InContext(crate::scenario::read::external::bodies);
        /// The content type of the `body`, as in `"application/json"`
        CONTENT_TYPE "content_type": String = TEXT;
        /// An outbox: at this interval it sends again what was refused, returned or left unconfirmed. Needs `confirm`,
        /// where the broker has that key
        RESEND "resend": Time = POSITIVE_TIME, event(|s, i| field(s.producers[i].resend.as_mut()?));
        /// The most messages that it sends in a second. The others wait at the producer, and that wait counts in their
        /// latency
        RATE_LIMIT "rate_limit": f64 = RATE_OR_UNLIMITED, off("'unlimited'"),
            event(|s, i| field(&mut s.producers[i].rate_limit));
    }

    mod trace "rate" {
        /// A file of [recorded rates](recorded.md), as in `rate = { trace = "traffic.csv" }`
        TRACE "trace": String = TEXT;
        /// The series to use, if the file has several
        COLUMN "column": String = TEXT;
        /// Multiplies every recorded rate
        SCALE "scale": f64 = NUMBER, off("1"), default_in_words("1");
        /// Whether the file holds a running total
        COUNTER "counter": bool = FLAG, default_in_words("from the heading");
        /// Each row is the mean rate over this much time before it, as from Prometheus's `rate(x[1m])`
        WINDOW "window": Time = TIME, default_in_words("from the heading");
        /// Whether its timestamps place it in the run. With `false`, its first row is time 0
        ALIGN "align": bool = FLAG, off("true"), default_in_words("true");
    }

    mod key_space "keys" {
        /// The number of keys, if you also give `zipf`
        COUNT "count": u64 = KEY_COUNT;
        /// How uneven the keys are: the exponent of a Zipf distribution. At 1, key 0 gets twice as many messages as key
        /// 1
        ZIPF "zipf": f64 = NUMBER, off("0");
    }
}

fn rate_is_fixed(change: &Proposal) -> Option<&'static str> {
    let (before, after) = (&change.before.producers[change.index], &change.after.producers[change.index]);
    if before.callers.is_some() {
        return Some("`clients` decide its load; set `clients` or `think`");
    }
    if before.trace.is_some() || after.trace.is_some() {
        return Some("a trace decides the rate for the whole run; add a second producer, or set `rate_limit`");
    }
    before.rate.is_infinite().then_some("the producer has no `rate`, and sends all of `count` at once")
}
