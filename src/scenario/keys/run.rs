//! The keys of the run as a whole, and of what watches it.

use crate::base::random::TimeTaken;
use crate::base::stamp::Stamp;
use crate::base::time::Time;
use crate::scenario::condition::Condition;
use crate::scenario::read::observe::condition_with_trend;
use crate::scenario::types::*;
use crate::scenario::variable::field;
use crate::scenario::{Kind, Trend, keys, values};

crate::keys! {
    mod top "top" {
        /// The report's title
        NAME "name": String = TEXT, off("''");
        /// A line under the report's title
        DESCRIPTION "description": String = TEXT, off("''");
        /// How much time is simulated, as in `"10m"`
        DURATION "duration": Time = POSITIVE_TIME, required();
        /// The start of the run that latency, goodput and utilization leave out, while the queues fill. Counts still
        /// cover the whole run
        WARMUP "warmup": Time = TIME, default("0");
        /// The date and time of `t = 0`. Reports then show [clock times](recorded.md#clock-time)
        START_TIME "start_time": Stamp = Plain(crate::scenario::read::clock::stamp), default_in_words("from a recording");
        /// Picks the random numbers. The same seed gives the same results
        SEED "seed": u64 = Whole(0, u64::MAX), default("1");
        /// How many times to run it, with different random numbers
        RUNS "runs": u64 = Whole(1, 10_000), default("1");
        /// The time between two points in the charts and in `series.csv`
        INTERVAL "interval": Time = POSITIVE_TIME, default_in_words("a round step, for up to 400 rows");
        /// A list of [conditions](#conditions). If one fails, the exit status is 1
        EXPECT "expect": () = Holds::Items;
        /// A table of invented values, such as `"producer.orders.rate" = "10/s"`. Reports [name each
        /// setting](import.md#placeholders) that still has that value
        PLACEHOLDERS "placeholders": () = Holds::Items;
        /// A table of settings whose true value is not known, such as `"consumer.*.processing" = "30%"`. `run` then gives
        /// [the chance that `expect` holds](uncertainty.md)
        UNCERTAIN "uncertain": () = Holds::Items;
        /// The broker that is simulated.
        BROKER "broker": () = Holds::Table(&broker::TABLE);
        /// A source of messages.
        PRODUCER "producer": () = Holds::NamedTables(&keys::producer::TABLE);
        /// An attempt spends `processing`, makes its `calls` in order, and writes to its `store`. Poison fails after
        /// `processing` and before any call. A failure is retried while `retry` allows, and then `on_failure` applies.
        CONSUMER "consumer": () = Holds::NamedTables(&keys::consumer::TABLE);
        /// A dependency that consumers share.
        SERVICE "service": () = Holds::NamedTables(&keys::service::TABLE);
        /// An event comes before anything else at its instant. Where events overlap on a setting, the latest one still
        /// in force wins.
        EVENT "event": () = Holds::NamedTables(&keys::event::TABLE);
        /// The file as written is the variant `base`. All variants see the same arrivals, and a message draws the same
        /// times and failures on its n-th attempt in each.
        VARIANT "variant": () = Holds::NamedTables(&variant::TABLE);
        /// Gives counts, peaks, rates and latency again for one span, under `window.NAME`:
        /// `window.after.total.goodput`. Its latency is that of the messages created in it.
        WINDOW "window": () = Holds::NamedTables(&window::TABLE);
        /// A monitoring rule to backtest. The report shows when it would have fired.
        ALERT "alert": () = Holds::NamedTables(&alert::TABLE);
        /// A recorded graph of one result. `run` and `fix` draw the simulation over it, and `fit` adjusts the scenario to it.
        OBSERVED "observed": () = Holds::NamedTables(&observed::TABLE);
    }

    mod observed "observed" {
        /// The [file](recorded.md#files) that holds the graph
        TRACE "trace": String = TEXT, required();
        /// The series to use, if the file has several
        COLUMN "column": String = TEXT;
        /// Whether its timestamps place it in the run. With `false`, its first row is time 0
        ALIGN "align": bool = FLAG, off("true"), default_in_words("true");
    }

    mod broker "broker" {
        /// Which broker it is. [The page on logs](logs.md) lists what differs between them
        KIND "kind": Kind = BrokerKind;
        /// The round trip between a client and the broker, half each way. It is a time taken, so it
        /// [can vary](clusters.md#the-brokers-own-cost)
        RTT "rtt": TimeTaken = TIME_TAKEN, default("'1ms'"), event(|s, _| field(&mut s.broker.round_trip)),
            after_change(|s| s.broker.follow_round_trip());
        /// The empty messages that one node passes in a second, over all its queues. `live --calibrate` measures it
        NODE_RATE "node_rate": f64 = RATE_OR_UNLIMITED, off("'unlimited'"),
            default_in_words("unlimited; in a `plan`, [that of a real node](clusters.md#the-brokers-own-cost)");
        /// The bytes that it passes in a second, as in `"200MiB/s"`. A message takes its part of both limits
        NODE_BANDWIDTH "node_bandwidth": f64 = Plain(values::bandwidth), off("'unlimited'"), default_in_words("likewise");
    }

    mod variant "variant" {
        /// What the variant changes, for the report
        DESCRIPTION "description": String = TEXT;
        /// The settings that it changes: `set.PATH = VALUE`. Tables merge, but a time taken is replaced whole. Adding a
        /// queue, exchange or service that nothing refers to is an error
        SET "set": () = Holds::Settings;
        /// A list of paths to remove first
        UNSET "unset": () = Holds::Items;
        /// The variant's own conditions, in place of those at the top of the file
        EXPECT "expect": () = Holds::Items, default_in_words("the top-level list");
    }

    mod window "window" {
        /// When the span starts
        FROM "from": Time = MOMENT, default("0");
        /// When it ends
        TO "to": Time = MOMENT, default_in_words("the end");
    }

    mod alert "alert" {
        /// When the alert fires. A condition on a count or a gauge, or on `increase(PATH, 5m)` or `rate(PATH, 1m)`.
        /// Before a whole window has passed, these start from the value at time 0. `goodput` and `utilization` cover
        /// the time since the last check, and `total.latency` the last row of the series
        WHEN "when": (Condition, Trend) = Plain(condition_with_trend), required();
        /// How long the condition must hold before the alert fires
        FOR "for": Time = TIME, default("0"), aliases(&["duration"]);
        /// How often the condition is checked. The first check is at time 0
        EVERY "every": Time = POSITIVE_TIME, default("'15s'");
    }
}
