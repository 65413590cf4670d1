//! Every result, one row each. The reference's tables are made from these rows.

use super::meters::{ConsumerMeter, Meters, QueueMeter};
use super::originals::OriginalFate;
use super::places::MessagePlace;
use super::row::Better::*;
use super::row::Outside::*;
use super::row::OverRuns::Merged;
use super::row::Parts::*;
use super::row::ResultKind::*;
use super::row::{At, Reading, Row, Section};
use super::threads::ThreadState;
use crate::base::time::{NEVER, Time, seconds};
use crate::base::units::Unit::*;
use crate::scenario::{Scenario, UNLIMITED};

pub const SECTIONS: &[Section] = &[
    Section { name: "total", has_names: false, own_rows: TOTAL, shared_rows: LATENCY },
    Section { name: "original", has_names: false, own_rows: ORIGINAL, shared_rows: LATENCY },
    Section { name: "producer", has_names: true, own_rows: PRODUCER, shared_rows: LATENCY },
    Section { name: "queue", has_names: true, own_rows: QUEUE, shared_rows: &[] },
    Section { name: "consumer", has_names: true, own_rows: CONSUMER, shared_rows: LATENCY },
    Section { name: "service", has_names: true, own_rows: SERVICE, shared_rows: &[] },
    Section { name: "alert", has_names: true, own_rows: ALERT, shared_rows: &[] },
    Section { name: "finding", has_names: false, own_rows: FINDING, shared_rows: &[] },
];

const TOTAL: &[Row] = &[
    Row::new(
        "messages",
        Count,
        Total,
        Neither,
        "The messages created. One that reaches several queues counts once for each",
    ).outside(Seen)
    .reads(|m, _| count(m.ledger.total)),
    Row::new("succeeded", Count, Total, More, "Messages that were handled at least once").outside(WithReplies).reads(|m, _| count(m.ledger.fates.succeeded)),
    Row::new("parked", Count, Total, Less, "Messages that rest in a dead-letter queue or topic, with no consumer and no TTL to move them on")
        .reads(|m, _| count(m.ledger.fates.parked)),
    Row::new("lost", Count, Total, Less, "Messages that are gone for good").reads(|m, _| count(m.ledger.fates.lost())),
    Row::new("unfinished", Count, Level, Less, "Messages that are still on their way at the end").outside(WithReplies).reads(|m, _| count(m.ledger.fates.unfinished)),
    Row::new(
        "lost_by.*",
        Count,
        Total,
        Less,
        "The lost messages, by the [last thing that happened](#ways-to-be-lost) to them",
    )
    .reads(|m, at| count(m.ledger.fates.lost_by[at.part]))
    .for_each(Losses),
    Row::new("healthy.parked", Count, Total, Less, "The parked messages that were not poison")
        .reads(|m, _| count(m.ledger.healthy_parked)),
    Row::new("healthy.lost", Count, Total, Less, "The lost messages that were not poison")
        .reads(|m, _| count(m.ledger.healthy_lost)),
    Row::new("success_rate", Share, Ratio, More, "The share that succeeded, of those that are not unfinished")
        .reads(|m, _| (m.ledger.fates.succeeded as f64, (m.ledger.total - m.ledger.fates.unfinished) as f64)),
    Row::new("duplicates", Count, Total, Less, "How often a message that had succeeded was handled again").outside(WithReplies)
        .reads(|m, _| count(of_consumers(m, |c| c.duplicates))),
    Row::new("goodput", PerSecond, WarmRatio, More, "The messages that succeed each second, without repeats").outside(WithReplies)
        .reads(|m, _| (m.ledger.fates.succeeded as f64, seconds(m.now))),
    Row::new("backlog_max", Count, Peak, Less, "The largest backlog: the most messages that were unfinished at one time").outside(WithReplies)
        .reads(|m, _| count(m.ledger.unfinished_peak)),
    Row::new("finished_at", Seconds, Moment, Less, "When the last message succeeded, or `never` if any is unfinished").outside(WithReplies)
        .reads(|m, _| time(if m.ledger.fates.unfinished > 0 { NEVER } else { m.last_success })),
    Row::new("created", Count, Total, Neither, "Messages that producers made").outside(Seen)
        .reads(|m, _| count(m.producers.iter().map(|p| p.created).sum())),
    Row::new("attempts", Count, Total, Neither, "Attempts started by all consumers")
        .reads(|m, _| count(of_consumers(m, |c| c.attempts))),
    Row::new("amplification", Factor, Ratio, Less, "Attempts for each distinct message tried")
        .reads(|m, _| (of_consumers(m, |c| c.attempts) as f64, of_consumers(m, |c| c.distinct) as f64)),
    Row::new("alarm_time", Seconds, Total, Less, "How long the memory alarm was on. Only with a `memory_limit`")
        .reads(|m, _| (m.alarm.integral(m.now), 0.0))
        .only_if(|s, _| s.limits_memory()),
    Row::new("price", Factor, Total, Less, "What the run's instances cost: each consumer's `instance_hours` times its `price`")
        .reads(|m, _| (m.consumers.iter().map(|it| instance_hours(m, it) * it.price).sum(), 0.0)),
    Row::new("node_utilization", Share, WarmRatio, Neither, "The share of its capacity that the busiest node used. Only with `node_rate` or `node_bandwidth`")
        .reads(|m, _| (m.nodes_busy.iter().copied().fold(0.0, f64::max), seconds(m.now))).not_live()
        .only_if(|s, _| s.broker.node_limit().is_some()),
    Row::new("delivered", Count, Total, Neither, "Deliveries from all queues")
        .reads(|m, at| count(of_queues(m, at.owner, |q| q.delivered))),
    Row::new("ready", Count, Level, Less, "Ready messages in all queues").outside(Seen)
        .reads(|m, at| count(of_queues(m, at.owner, |q| q.ready))),
    Row::new("unacked", Count, Level, Neither, "Unacked messages in all queues")
        .reads(|m, at| count(of_queues(m, at.owner, |q| q.unacked))),
    Row::new("dead.*", Count, Total, Less, "As for a queue, over all queues but those in which retries wait")
        .reads(|m, at| count(of_queues(m, at.owner, |q| q.dead[at.part])))
        .for_each(Deaths),
    Row::new("message_time", Seconds, Total, Neither, "The seconds that all messages together have spent unfinished")
        .reads(|m, _| (m.ledger.time.seconds(), 0.0)),
    Row::new("time.sending", Share, WarmRatio, Neither, "The share of `message_time` spent at the producer, on the network, in a connection or in a delayed exchange. The [`time` shares](#where-the-time-goes) add up to 1")
        .reads(|m, _| messages_in(m, MessagePlace::Sending)).not_live(),
    Row::new("time.ready", Share, WarmRatio, Neither, "In a queue or topic that a consumer reads")
        .reads(|m, _| messages_in(m, MessagePlace::Ready)),
    Row::new("time.prefetched", Share, WarmRatio, Neither, "Delivered, and not with a thread")
        .reads(|m, _| messages_in(m, MessagePlace::Prefetched)),
    Row::new("time.processing", Share, WarmRatio, Neither, "In the handler itself")
        .reads(|m, _| messages_in(m, MessagePlace::Processing)),
    Row::new("time.calling", Share, WarmRatio, Neither, "In a call to a service, or on a hop to or from the store")
        .reads(|m, _| messages_in(m, MessagePlace::Calling)),
    Row::new("time.retrying", Share, WarmRatio, Neither, "Waiting for a retry, wherever that is")
        .reads(|m, _| messages_in(m, MessagePlace::Retrying)),
    Row::new("time.delayed", Share, WarmRatio, Neither, "In a queue that no consumer reads")
        .reads(|m, _| messages_in(m, MessagePlace::Delayed)).not_live(),
    Row::new(
        "recovery_time",
        Seconds,
        Moment,
        Less,
        "How long the backlog takes to return to normal after the last event with a `for`. Normal is its peak from before the first such event, to 0.5%. Only with such an event",
    ),
];

const ORIGINAL: &[Row] = &[
    Row::new("succeeded", Count, Total, More, "Created messages whose every branch has succeeded")
        .reads(|m, _| count(originals(m, OriginalFate::Succeeded))),
    Row::new("lost", Count, Total, Less, "Those with a branch that is lost")
        .reads(|m, _| count(originals(m, OriginalFate::Lost))),
    Row::new("parked", Count, Total, Less, "Of the others, those with a branch that is parked")
        .reads(|m, _| count(originals(m, OriginalFate::Parked))),
    Row::new("unfinished", Count, Level, Less, "The created messages that are not yet one of these")
        .reads(|m, _| count(originals(m, OriginalFate::Unfinished))),
    Row::new("success_rate", Share, Ratio, More, "The share that succeeded, of those that are not unfinished").reads(
        |m, _| {
            let finished = [OriginalFate::Succeeded, OriginalFate::Lost, OriginalFate::Parked]
                .map(|fate| originals(m, fate) as f64);
            (finished[0], finished.iter().sum())
        },
    ),
];

const LATENCY: &[Row] = &[
    Row::new("latency.mean", Seconds, WarmRatio, Less, "The mean time from a message's creation to its first success")
        .outside(WithReplies)
        .over_runs(Merged),
    Row::new("latency.p50", Seconds, WarmRatio, Less, "The time that 50% of the messages stay within")
        .outside(WithReplies)
        .over_runs(Merged),
    Row::new("latency.p90", Seconds, WarmRatio, Less, "The time that 90% of the messages stay within")
        .outside(WithReplies)
        .over_runs(Merged),
    Row::new("latency.p95", Seconds, WarmRatio, Less, "The time that 95% of the messages stay within")
        .outside(WithReplies)
        .over_runs(Merged),
    Row::new("latency.p99", Seconds, WarmRatio, Less, "The time that 99% of the messages stay within")
        .outside(WithReplies)
        .over_runs(Merged),
    Row::new("latency.p999", Seconds, WarmRatio, Less, "The time that 99.9% of the messages stay within")
        .outside(WithReplies)
        .over_runs(Merged),
    Row::new("latency.max", Seconds, Peak, Less, "The longest time").outside(WithReplies),
];

const PRODUCER: &[Row] = &[
    Row::new("created", Count, Total, Neither, "Messages that it made")
        .outside(Seen)
        .reads(|m, at| count(m.producers[at.owner].created)),
    Row::new(
        "refused",
        Count,
        Total,
        Less,
        "Publishes that a queue turned down, because it was full or its node was lost",
    )
    .outside(Seen)
    .reads(|m, at| count(m.producers[at.owner].refused)),
    Row::new("unroutable", Count, Total, Less, "Publishes that reached no queue")
        .outside(Seen)
        .reads(|m, at| count(m.producers[at.owner].unroutable)),
    Row::new("nacked", Count, Total, Less, "The refused publishes, if it hears of them through `confirm`")
        .outside(Seen)
        .reads(|m, at| count(m.producers[at.owner].refused))
        .zero_unless(|s, i| s.producers[i].confirm),
    Row::new("returned", Count, Total, Less, "The unroutable publishes, if it hears of them through `mandatory`")
        .outside(Seen)
        .reads(|m, at| count(m.producers[at.owner].unroutable))
        .zero_unless(|s, i| s.producers[i].mandatory),
    Row::new("resent", Count, Total, Less, "Publishes that its outbox repeated")
        .reads(|m, at| count(m.producers[at.owner].resent)),
    Row::new("waiting", Count, Level, Less, "Held back by its `rate_limit` at the end")
        .outside(Seen)
        .reads(|m, at| count(m.producers[at.owner].waiting)),
    Row::new("succeeded", Count, Total, More, "Its messages that were handled")
        .outside(WithReplies)
        .reads(|m, at| count(m.producers[at.owner].succeeded)),
    Row::new("answered", Count, Total, More, "Calls that succeeded while their client waited. Only with `clients`")
        .outside(WithReplies)
        .reads(|m, at| count(m.producers[at.owner].answered))
        .only_if(has_callers),
    Row::new("timeouts", Count, Total, Less, "Tries for which a client stopped waiting")
        .outside(WithReplies)
        .reads(|m, at| count(m.producers[at.owner].timeouts))
        .only_if(has_callers),
    Row::new("gave_up", Count, Total, Less, "Calls that had no answer after their last try")
        .outside(WithReplies)
        .reads(|m, at| count(m.producers[at.owner].gave_up))
        .only_if(has_callers),
    Row::new("answer_rate", Share, Ratio, More, "The share of the finished calls that were answered")
        .outside(WithReplies)
        .reads(|m, at| {
            let producer = &m.producers[at.owner];
            (producer.answered as f64, (producer.answered + producer.gave_up) as f64)
        })
        .only_if(has_callers),
];

const QUEUE: &[Row] = &[
    Row::new("entered", Count, Total, Neither, "Messages that it took in").reads(|m, at| count(m.queues[at.owner].entered)),
    Row::new("delivered", Count, Total, Neither, "Deliveries, repeats included").reads(|m, at| count(m.queues[at.owner].delivered)),
    Row::new("acked", Count, Total, More, "Deliveries that consumers acked").reads(|m, at| count(m.queues[at.owner].acked)),
    Row::new("requeued", Count, Total, Less, "Deliveries that came back").reads(|m, at| count(m.queues[at.owner].requeued)),
    Row::new("looping", Count, Total, Less, "Messages that were requeued after ten or more attempts").reads(|m, at| count(m.queues[at.owner].looping)),
    Row::new("loops", Count, Total, Less, "How often those messages were requeued").reads(|m, at| count(m.queues[at.owner].loops)),
    Row::new("overdue", Count, Total, Less, "Messages that expired late. They were late by 90% of their TTL and at least 10 ms, or by a minute").reads(|m, at| count(m.queues[at.owner].overdue)),
    Row::new("dead.*", Count, Total, Less, "Dead letters by reason, whether or not anything receives them: `rejected`, `expired`, `maxlen` or `delivery_limit`").reads(|m, at| count(m.queues[at.owner].dead[at.part])).for_each(Deaths),
    Row::new("removed", Count, Total, Neither, "Taken out by a purge, a replay or a restart, or with the queue itself").reads(|m, at| count(m.queues[at.owner].removed)),
    Row::new("ready", Count, Level, Less, "Messages that wait for delivery at the end").outside(Seen).reads(|m, at| count(m.queues[at.owner].ready)),
    Row::new("unacked", Count, Level, Neither, "Messages that consumers hold at the end").reads(|m, at| count(m.queues[at.owner].unacked)),
    Row::new("prefetched", Count, Level, Neither, "The unacked messages that no thread has started").reads(|m, at| count(m.queues[at.owner].prefetched)),
    Row::new("incoming", Count, Level, Less, "Publishes that wait in their connections, for `queue_rate`, a busy or lost node, or the memory alarm").reads(|m, at| count(m.queues[at.owner].incoming)),
    Row::new("depth", Count, Level, Less, "`ready` plus `unacked`").reads(|m, at| count(m.queues[at.owner].ready + m.queues[at.owner].unacked)),
    Row::new("oldest", Seconds, Level, Less, "The age of the oldest ready message").reads(|m, at| time(m.queues[at.owner].oldest)).not_live(),
    Row::new("ready_max", Count, Peak, Less, "The peak of `ready`. Peaks are read after delivery, expiry and overflow").outside(Seen).reads(|m, at| count(m.queues[at.owner].ready_peak)),
    Row::new("unacked_max", Count, Peak, Neither, "The peak of `unacked`").reads(|m, at| count(m.queues[at.owner].unacked_peak)),
    Row::new("depth_max", Count, Peak, Less, "The peak of `depth`").reads(|m, at| count(m.queues[at.owner].depth_peak)),
    Row::new("oldest_max", Seconds, Peak, Less, "The peak of `oldest`").reads(|m, at| time(m.queues[at.owner].oldest_peak)).not_live(),
    Row::new("throughput", PerSecond, WarmRatio, More, "Messages that consumers took from it, a second. Only with `existing`").outside(Seen).reads(|m, at| (m.queues[at.owner].delivered as f64, seconds(m.now))).only_if(|s, _| s.has_existing),
    Row::new("wait_mean", Seconds, WarmRatio, Less, "The mean time for which a message was ready. Only with `existing`").outside(Seen).reads(|m, at| (m.queues[at.owner].waited / 1e9, m.queues[at.owner].delivered as f64)).only_if(|s, _| s.has_existing),
    Row::new("unavailable_time", Seconds, Total, Less, "How long a lost node stopped it, or any partition of its topic. Shards add up. Only with `fail_node`").reads(|m, at| (m.unavailable[at.owner].integral(m.now), 0.0)).only_if(|s, _| s.fails_nodes()),
    Row::new("drained_at", Seconds, Moment, Less, "When the backlog had drained: the first moment after its first peak with no message ready or prefetched").reads(|m, at| time(m.queues[at.owner].drained_at)),
];

const CONSUMER: &[Row] = &[
    Row::new("attempts", Count, Total, Neither, "Attempts started")
        .reads(|m, at| count(m.consumers[at.owner].attempts)),
    Row::new("succeeded", Count, Total, More, "Messages that it handled")
        .outside(WithReplies)
        .reads(|m, at| count(m.consumers[at.owner].succeeded)),
    Row::new(
        "share",
        Share,
        Ratio,
        Neither,
        "The messages that it handled, as a share of those created. Only if messages fan out",
    )
    .reads(|m, at| (m.consumers[at.owner].succeeded as f64, m.producers.iter().map(|p| p.created as f64).sum()))
    .only_if(|s, _| s.fans_out()),
    Row::new("failed", Count, Total, Less, "Attempts that failed").reads(|m, at| count(m.consumers[at.owner].failed)),
    Row::new("tried", Count, Total, Neither, "Distinct messages tried")
        .reads(|m, at| count(m.consumers[at.owner].distinct)),
    Row::new("forgotten", Count, Total, Less, "Deliveries that it never settled")
        .reads(|m, at| count(m.consumers[at.owner].forgotten)),
    Row::new("duplicates", Count, Total, Less, "How often a message that had succeeded was handled again")
        .outside(WithReplies)
        .reads(|m, at| count(m.consumers[at.owner].duplicates)),
    Row::new(
        "unanswered",
        Count,
        Total,
        Less,
        "Messages that got no reply, even after the run had ended. Only with `external`, and 0 in a simulation",
    )
    .outside(WithReplies)
    .reads(|m, at| count(m.consumers[at.owner].unanswered))
    .only_if(|s, i| s.consumers[i].external.is_some()),
    Row::new("deduplicated", Count, Total, Neither, "Deliveries that `dedup` acked without work")
        .reads(|m, at| count(m.consumers[at.owner].deduplicated)),
    Row::new(
        "disconnects",
        Count,
        Total,
        Less,
        "Subscriptions that the broker ended or refused, and crashes by a failure",
    )
    .reads(|m, at| count(m.consumers[at.owner].disconnects)),
    Row::new(
        "killed",
        Count,
        Total,
        Less,
        "Instances that were told to stop, and were still at work after their `grace`",
    )
    .reads(|m, at| count(m.consumers[at.owner].killed)),
    Row::new("conflicts", Count, Total, Less, "Writes that met a conflict. Only with a store that can conflict")
        .reads(|m, at| count(m.consumers[at.owner].conflicts))
        .only_if(|s, i| s.consumers[i].store.write.can_conflict()),
    Row::new("breaker_opened", Count, Total, Less, "How often a breaker opened. Only with a breaker")
        .reads(|m, at| count(m.consumers[at.owner].breaker_opened))
        .only_if(|s, i| s.consumers[i].breaker.is_some()),
    Row::new("goodput", PerSecond, WarmRatio, More, "The messages that succeed each second, without repeats")
        .outside(WithReplies)
        .reads(|m, at| (m.consumers[at.owner].succeeded as f64, seconds(m.now))),
    Row::new("amplification", Factor, Ratio, Less, "Attempts for each distinct message tried")
        .reads(|m, at| (m.consumers[at.owner].attempts as f64, m.consumers[at.owner].distinct as f64)),
    Row::new("utilization", Share, WarmRatio, Neither, "The share of thread time occupied, calls and sleeps included")
        .reads(|m, at| (m.consumers[at.owner].time.busy_seconds(m.now), m.consumers[at.owner].threads.integral(m.now))),
    Row::new("thread_time", Seconds, Total, Neither, "The seconds of all its threads together, crashed ones included")
        .reads(|m, at| (m.consumers[at.owner].time.seconds(m.now), 0.0)),
    Row::new(
        "time.processing",
        Share,
        WarmRatio,
        Neither,
        "The share of `thread_time` spent in the handler itself. The [`time` shares](#where-the-time-goes) add up to 1",
    )
    .reads(|m, at| threads_in(m, at, ThreadState::Processing)),
    Row::new("time.calling", Share, WarmRatio, Neither, "In a call to a service, or on a hop to or from the store")
        .reads(|m, at| threads_in(m, at, ThreadState::Calling)),
    Row::new("time.sleeping", Share, WarmRatio, Less, "Waiting on the thread for a retry or a seek")
        .reads(|m, at| threads_in(m, at, ThreadState::Sleeping)),
    Row::new(
        "time.down",
        Share,
        WarmRatio,
        Less,
        "Crashed or missing in a deploy, or free while the connection is lost or the broker is down",
    )
    .reads(|m, at| threads_in(m, at, ThreadState::Down)),
    Row::new("time.breaker_open", Share, WarmRatio, Less, "Free, or holding a retry, behind an open breaker")
        .reads(|m, at| threads_in(m, at, ThreadState::BreakerOpen)),
    Row::new("time.rate_limited", Share, WarmRatio, Less, "Free while a message waits for its `rate_limit`")
        .reads(|m, at| threads_in(m, at, ThreadState::RateLimited)),
    Row::new(
        "time.rebalancing",
        Share,
        WarmRatio,
        Less,
        "Free while its member waits for partitions, or while some of the group's have no living owner",
    )
    .reads(|m, at| threads_in(m, at, ThreadState::Rebalancing)),
    Row::new("time.batching", Share, WarmRatio, Neither, "Free while a batch gathers")
        .reads(|m, at| threads_in(m, at, ThreadState::Batching)),
    Row::new("time.committing", Share, WarmRatio, Less, "Free while its Kafka member waits for a commit or a seek")
        .reads(|m, at| threads_in(m, at, ThreadState::Committing)),
    Row::new(
        "time.polling",
        Share,
        WarmRatio,
        Less,
        "Free while its Kafka member waits for the rest of its poll's records",
    )
    .reads(|m, at| threads_in(m, at, ThreadState::Polling)),
    Row::new(
        "time.prefetch_full",
        Share,
        WarmRatio,
        Less,
        "Free while RabbitMQ counts a full window of unacked deliveries for its instance",
    )
    .reads(|m, at| threads_in(m, at, ThreadState::PrefetchFull))
    .not_live(),
    Row::new(
        "time.unassigned",
        Share,
        WarmRatio,
        Less,
        "Free in a member that has no partition or queue, in a settled group",
    )
    .reads(|m, at| threads_in(m, at, ThreadState::Unassigned)),
    Row::new("time.idle", Share, WarmRatio, Neither, "Free, with nothing else to blame")
        .reads(|m, at| threads_in(m, at, ThreadState::Idle)),
    Row::new("retrying", Count, Level, Less, "Messages that wait for a retry")
        .reads(|m, at| count(m.ledger.retrying[at.owner])),
    Row::new("instances", Count, Level, Neither, "Instances running at the end")
        .reads(|m, at| count(m.consumers[at.owner].instances)),
    Row::new("instances_max", Count, Peak, Neither, "The peak of `instances`")
        .reads(|m, at| count(m.consumers[at.owner].instances_peak)),
    Row::new("instances_mean", Factor, Ratio, Neither, "The instances that were running, on average")
        .reads(|m, at| (m.consumers[at.owner].running.integral(m.now), seconds(m.now))),
    Row::new("instance_hours", Factor, Total, Less, "The hours for which its instances ran, added up")
        .reads(|m, at| (instance_hours(m, &m.consumers[at.owner]), 0.0)),
    Row::new("scalings", Count, Total, Neither, "How often the number of instances was changed")
        .reads(|m, at| count(m.consumers[at.owner].scalings)),
    Row::new("deploy_time", Seconds, Total, Neither, "How long deploys were under way. Only with a `deploy`")
        .reads(|m, at| (m.consumers[at.owner].deploying.integral(m.now), 0.0))
        .only_if(|s, i| s.deploys(i)),
    Row::new("cold_time", Seconds, Total, Less, "The thread time that cold starts added. Only with `cold_start`")
        .reads(|m, at| (m.consumers[at.owner].cold_nanos / 1e9, 0.0))
        .only_if(|s, i| s.consumers[i].cold_start.is_some()),
    Row::new(
        "lag",
        Count,
        Level,
        Less,
        "The records after the group's committed offset, without retry topics. Only with topics",
    )
    .outside(Seen)
    .reads(|m, at| count(m.consumers[at.owner].lag))
    .only_if(|s, _| s.has_topics()),
    Row::new("lag_max", Count, Peak, Less, "The peak of `lag`")
        .outside(Seen)
        .reads(|m, at| count(m.consumers[at.owner].lag_peak))
        .only_if(|s, _| s.has_topics()),
    Row::new("rebalances", Count, Total, Less, "Rebalances after the group has formed. Only with topics")
        .reads(|m, at| count(m.consumers[at.owner].rebalances))
        .only_if(|s, _| s.has_topics()),
    Row::new("evictions", Count, Total, Less, "Kafka members put out for not polling")
        .reads(|m, at| count(m.consumers[at.owner].evictions))
        .only_if(|s, _| s.has_topics()),
    Row::new("partition.*.lag", Count, Level, Less, "The lag of the partition with this number")
        .reads(|m, at| count(m.consumers[at.owner].partitions[at.part].lag))
        .for_each(Partitions),
    Row::new("partition.*.entered", Count, Total, Neither, "The records appended to that partition")
        .reads(|m, at| count(m.consumers[at.owner].partitions[at.part].entered))
        .for_each(Partitions),
    Row::new(
        "out_of_order",
        Count,
        Total,
        Less,
        "Messages that succeeded after a later message of the same key. Only with `keys`",
    )
    .reads(|m, at| count(m.consumers[at.owner].out_of_order))
    .only_if(|s, i| s.consumers[i].sees_keys),
    Row::new(
        "stale_keys",
        Count,
        Level,
        Less,
        "Keys whose stored value is older than their newest success. Only with `keys`",
    )
    .reads(|m, at| count(m.consumers[at.owner].stale_keys))
    .only_if(|s, i| s.consumers[i].sees_keys),
];

const SERVICE: &[Row] = &[
    Row::new("calls", Count, Total, Neither, "All calls that were made")
        .reads(|m, at| count(m.services[at.owner].calls)),
    Row::new("timeouts", Count, Total, Less, "Calls whose caller gave up")
        .reads(|m, at| count(m.services[at.owner].timeouts)),
    Row::new("refused", Count, Total, Less, "Calls that failed at once")
        .reads(|m, at| count(m.services[at.owner].refused)),
    Row::new("failed", Count, Total, Less, "Calls that ran and failed")
        .reads(|m, at| count(m.services[at.owner].failed)),
    Row::new("wasted", Count, Total, Less, "Calls served after the caller had left")
        .reads(|m, at| count(m.services[at.owner].wasted)),
    Row::new("running", Count, Level, Neither, "Calls in progress at the end")
        .reads(|m, at| count(m.services[at.owner].running)),
    Row::new("running_mean", Factor, WarmRatio, Neither, "The mean number of calls in progress")
        .reads(|m, at| (m.services[at.owner].in_progress.integral(m.now), seconds(m.now))),
    Row::new("waiting", Count, Level, Less, "Calls in its line at the end")
        .reads(|m, at| count(m.services[at.owner].waiting)),
    Row::new("rate_max", PerSecond, Peak, Less, "The calls in the busiest whole second")
        .reads(|m, at| count(m.services[at.owner].rate_peak)),
    Row::new(
        "capacity",
        PerSecond,
        Level,
        Neither,
        "The calls a second that it can finish, by its settings at the end",
    )
    .reads(|m, at| (m.services[at.owner].capacity, 0.0)),
    Row::new("utilization", Share, WarmRatio, Neither, "The share of `concurrency` in use, if that is limited")
        .reads(|m, at| (m.services[at.owner].slots_used.integral(m.now), m.services[at.owner].slots.integral(m.now)))
        .only_if(|s, i| s.services[i].concurrency != UNLIMITED),
];

pub const ALERT: &[Row] = &[
    Row::new("fired_at", Seconds, Moment, Neither, "When it first fired"),
    Row::new("cleared_at", Seconds, Moment, Neither, "When it last cleared"),
    Row::new("firings", Count, Moment, Neither, "How often it fired"),
];

const FINDING: &[Row] = &[Row::new(
    "*",
    Count,
    Level,
    Less,
    "1 if the run raised the [finding](findings.md#findings) of this kind, and otherwise 0",
)
.for_each(Findings)];

fn count(count: u64) -> Reading {
    (count as f64, 0.0)
}

fn originals(meters: &Meters, fate: OriginalFate) -> u64 {
    meters.ledger.originals.as_ref().map_or(0, |originals| originals.count(fate))
}

fn instance_hours(meters: &Meters, consumer: &ConsumerMeter) -> f64 {
    consumer.running.integral(meters.now) / 3600.0
}

fn has_callers(scenario: &Scenario, producer: usize) -> bool {
    scenario.producers[producer].callers.is_some()
}

fn time(time: Time) -> Reading {
    (if time == NEVER { f64::INFINITY } else { seconds(time) }, 0.0)
}

fn messages_in(meters: &Meters, place: MessagePlace) -> Reading {
    (meters.ledger.time.seconds_in(place), meters.ledger.time.seconds())
}

fn threads_in(meters: &Meters, at: At, state: ThreadState) -> Reading {
    let time = &meters.consumers[at.owner].time;
    (time.seconds_in(state, meters.now), time.seconds(meters.now))
}

fn of_consumers(meters: &Meters, read: fn(&ConsumerMeter) -> u64) -> u64 {
    meters.consumers.iter().map(read).sum()
}

fn of_queues(meters: &Meters, lanes: usize, read: impl Fn(&QueueMeter) -> u64) -> u64 {
    meters.queues[..lanes].iter().map(read).sum()
}
