//! The keys that every broker with topics has.

use crate::base::time::Time;
use crate::scenario::keys::NAMED_CONSUMER;
use crate::scenario::types::*;
use crate::scenario::variable::field;

crate::keys! {
    mod top "top" {
        /// A log of records, in place of exchanges and queues. Each consumer of a topic is a group.
        TOPIC "topic": () = Holds::NamedTables(&topic::TABLE);
    }

    mod topic "topic" {
        /// How many partitions it has. RocketMQ calls them queues. An event may add some
        PARTITIONS "partitions": u64 = Whole(1, 10_000), required(), event(|s, i| field(&mut s.topics[i].partitions));
        /// Live mode uses [the real one](your-service.md) of this name, and never declares, reads, purges or deletes it
        EXISTING "existing": bool = FLAG, off("false"), default_in_words("false");
        /// How long records are kept. A record is deleted at this age, read or not
        RETENTION "retention": Time = POSITIVE_TIME_OR_UNLIMITED, default("'7d'"),
            event(|s, i| field(&mut s.topics[i].retention));
    }

    mod producer "producer" {
        /// With `key`, a message's key picks its partition. With `spread` it does not, as for a Kafka record with no key, or
        /// for RocketMQ's plain `send`
        ROUTE "route": bool = OneOf(&[("key", false), ("spread", true)]), default("'key'");
    }

    mod event "event" {
        /// Resets a group's offsets
        REWIND "rewind": () = Holds::Table(&rewind::TABLE);
    }

    mod rewind "rewind" {
        /// The group
        CONSUMER "consumer": usize = NAMED_CONSUMER, required();
        /// A time since the start of the run. What it has not yet read from before then is skipped
        TO "to": Time = TIME, required();
    }
}
