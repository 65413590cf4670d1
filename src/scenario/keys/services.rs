//! The keys of a service.

use crate::base::random::TimeTaken;
use crate::scenario::ServiceState::{self, *};
use crate::scenario::read::Read;
use crate::scenario::tree::Node;
use crate::scenario::types::*;
use crate::scenario::values;
use crate::scenario::variable::field;

crate::keys! {
    mod service "service" {
        /// How long one call takes, without any wait for its turn. It is a [time taken](#values)
        LATENCY "latency": TimeTaken = TIME_TAKEN, default("0"), event(|s, i| field(&mut s.services[i].latency));
        /// How many calls it works on at the same time. Further calls wait for their turn
        CONCURRENCY "concurrency": u64 = COUNT_OR_UNLIMITED, default("'unlimited'"),
            event(|s, i| field(&mut s.services[i].concurrency));
        /// How many calls may wait for their turn. Further calls fail at once
        MAX_WAITING "max_waiting": u64 = COUNT_OR_UNLIMITED, default("'unlimited'"),
            event(|s, i| field(&mut s.services[i].max_waiting));
        /// The most calls that it accepts in a second, as a token bucket. Further calls fail at once
        RATE_LIMIT "rate_limit": f64 = RATE_OR_UNLIMITED, off("'unlimited'"),
            event(|s, i| field(&mut s.services[i].rate_limit));
        /// How many calls above `rate_limit` it accepts in a burst
        RATE_BURST "rate_burst": u64 = Whole(1, 1 << 40), default_in_words("one second's worth"),
            event(|s, i| field(s.services[i].rate_burst.as_mut()?));
        /// The chance that a call fails, after its latency
        FAILURE "failure": f64 = SHARE, off("0"), event(|s, i| field(&mut s.services[i].failure));
        /// Whether it works. `down`: new and waiting calls fail at once. `hung`: calls are accepted, and running ones
        /// freeze until it is up again, or fail if it goes down
        STATE "state": ServiceState = OneOf(&[("up", Up), ("down", Down), ("hung", Hung)]), default("'up'"),
            event(|s, i| field(&mut s.services[i].state));
        /// Whether it stops a call when the caller has timed out. Otherwise the call still runs, for nobody
        CANCEL_ON_TIMEOUT "cancel_on_timeout": bool = FLAG, default("false");
        /// How much calls slow each other, from 0 to 1: the contention term of the Universal Scalability Law. At 0.05,
        /// ten calls at once each take about 1.45 times as long. With contention s and `knee` k, a call that starts as
        /// the n-th in progress takes `1 + s(n-1) + (1-s)n(n-1)/k^2` times as long
        CONTENTION "contention": f64 = SHARE, off("0"), event(|s, i| field(&mut s.services[i].contention));
        /// The number of calls in progress at which throughput peaks
        KNEE "knee": f64 = Plain(knee), off("'unlimited'"), event(|s, i| field(&mut s.services[i].knee));
    }
}

fn knee(node: &Node) -> Read<f64> {
    match if values::is_unlimited(node) { f64::INFINITY } else { values::number(node)? } {
        knee @ 1.0.. => Ok(knee),
        _ => Err(node.problem("the knee is a number of calls in progress, from 1 up")),
    }
}
