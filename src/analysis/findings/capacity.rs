//! Where a pool's capacity went in one stretch.
//!
//! All thread time is in one state or another. The time that first attempts usually take is useful. The rest is lost,
//! either to an *incident*, which the system does not usually have, or to a *limit*, which it meets whenever it is
//! busy. The usual capacity is what the pool could have done without the incidents.

use super::incident::Subject;
use super::pool::Pool;
use super::run::*;
use super::{groups, prefetch, repeats, services};
use crate::brokers::Cause::{self, *};
use crate::scenario::{Consumer, Disposal, Scenario};

/// A limit that takes less than this share of the thread time is part of the work.
const NOTABLE_LIMIT: f64 = 0.15;
/// Idle threads are spare capacity once incidents take this share of the thread time.
const NOTABLE_INCIDENT: f64 = 0.05;
/// A handler has slowed at this multiple of its first time.
const SLOWED: f64 = 1.1;
/// So many first attempts before a pile-up show what is usual.
const USUAL_FROM: f64 = 50.0;

/// Thread-seconds that went to one cause.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub cause: Cause,
    pub subject: Subject,
    pub seconds: f64,
}

pub struct Account {
    pub incidents: Vec<Loss>,
    pub limits: Vec<Loss>,
    /// The messages that it could have handled without the incidents.
    pub usual_capacity: f64,
    /// The same by the settings, under an even load.
    pub even_capacity: f64,
    /// The messages that one partition got beyond what its reader can handle, while the group had room.
    pub hot_excess: f64,
    /// Whether incidents took next to no time.
    pub is_calm: bool,
    /// The usual thread-seconds for one message.
    pub work: f64,
    /// The busiest consumer.
    pub consumer: usize,
}

impl Loss {
    /// Whether more threads would only wait for the same thing.
    pub fn is_outside_the_threads(&self) -> bool {
        matches!(
            self.cause,
            ServiceFull | ServicePastKnee | ServiceRefuses | QueueRate | NodeFull | HotPartition | RateLimited
        )
    }
}

/// `before` is the time before the pile-up.
pub fn account(pool: &Pool, rows: &Rows, before: &Rows) -> Account {
    let stretch = Stretch::new(pool, rows);
    let (mut incidents, mut limits) = stretch.losses();
    let (tried, all) = (pool.gain("tried", rows), stretch.thread_seconds());
    // Retries at their usual rate are no incident.
    if pool.gain("tried", before) >= USUAL_FROM {
        let usual = Stretch::new(pool, before).losses().0;
        for loss in incidents.iter_mut().filter(|loss| matches!(loss.cause, Retries | Sleeping)) {
            let usual: f64 = usual.iter().filter(|usual| usual.cause == loss.cause).map(|usual| usual.seconds).sum();
            let seconds = (usual / pool.gain("tried", before) * tried).min(loss.seconds);
            loss.seconds -= seconds;
            limits.push(Loss { seconds, ..*loss });
        }
    }
    let lost: f64 = incidents.iter().map(|loss| loss.seconds).sum();
    let idle = pool.time("idle", rows);
    let (idle_limit, is_spare) = (stretch.idle_limit(), lost >= NOTABLE_INCIDENT * all);
    match idle_limit.filter(|loss| !is_spare || matches!(loss.cause, QueueRate | NodeFull)) {
        // What holds the work back from some threads holds it back from all that stand still.
        Some(limit) if limit.is_outside_the_threads() => {
            let stand_still = |loss: &mut Loss| matches!(loss.cause, PrefetchFull | Unassigned | SlowestOfPoll);
            let seconds = idle + limits.extract_if(.., stand_still).map(|loss| loss.seconds).sum::<f64>();
            limits.push(Loss { seconds, ..limit });
        }
        limit => limits.extend(limit),
    }
    let spare = if is_spare { idle } else { 0.0 };
    let by_settings = stretch.capacity_by_settings() * pool.run.seconds(rows);
    let measured = tried * all / (all - lost - spare).max(0.0);
    // With hardly a message handled, only the settings tell what was possible.
    let usual_capacity =
        if lost > 0.9 * (all - spare) || measured.is_nan() { by_settings } else { measured.min(by_settings) };
    limits.retain(|loss| {
        loss.seconds >= NOTABLE_LIMIT * all || loss.is_outside_the_threads() && loss.seconds > 0.02 * all
    });
    incidents.retain(|loss| loss.seconds > 0.0);
    Account {
        incidents,
        limits,
        usual_capacity: usual_capacity.max(tried),
        even_capacity: by_settings,
        hot_excess: if gain(&pool.arrivals, rows) < by_settings { stretch.hot_excess() } else { 0.0 },
        is_calm: !is_spare,
        work: stretch.work(),
        consumer: stretch.consumer,
    }
}

struct Stretch<'a> {
    pool: &'a Pool<'a>,
    run: &'a Run<'a>,
    rows: &'a Rows,
    /// The busiest consumer and the deepest queue stand for the pool.
    consumer: usize,
    queue: usize,
    attempts: f64,
    /// The usual seconds of one attempt.
    processing: f64,
    calling: f64,
}

impl<'a> Stretch<'a> {
    fn new(pool: &'a Pool<'a>, rows: &'a Rows) -> Self {
        let (run, attempts) = (pool.run, pool.gain("attempts", rows));
        let threads = |consumer: &&usize| run.consumer(**consumer).gain("thread_time", &run.all());
        let consumer = *pool.consumers.iter().max_by(|a, b| threads(a).total_cmp(&threads(b))).expect("a pool has one");
        let times = |settings: &Scenario| attempt_times(settings, &settings.consumers[consumer]);
        let first_busy = active(&pool.arrivals).map_or(0, |rows| run.start_of(rows.start + 1) - 1);
        let (first, now) =
            (times(&run.moments.at(first_busy)).0.min(times(run.scenario).0), times(&run.settings_in(rows)).0);
        let (processing, calling) = (
            (pool.time("processing", rows) - pool.gain("cold_time", rows)).max(0.0) / attempts,
            pool.time("calling", rows) / attempts,
        );
        // Unless the settings say that the handler has slowed, a slow stretch of it is luck.
        let processing = if now > SLOWED * first || attempts == 0.0 { processing.min(first) } else { processing };
        let calling = calling.min(times(run.scenario).1);
        Self { pool, run, rows, consumer, queue: pool.deepest(rows).queue, attempts, processing, calling }
    }

    fn work(&self) -> f64 {
        self.processing + self.calling
    }

    fn time(&self, state: &str) -> f64 {
        self.pool.time(state, self.rows)
    }

    fn hot_excess(&self) -> f64 {
        let Some((_, share)) = groups::busiest_partition(self.run, self.consumer, self.rows) else { return 0.0 };
        let consumer = &self.run.settings_in(self.rows).consumers[self.consumer];
        let threads = if self.run.scenario.limits_of(consumer).is_orderly { 1 } else { consumer.threads };
        let one_reader = threads as f64 * self.run.seconds(self.rows) / self.work();
        (share * gain(&self.pool.arrivals, self.rows) - one_reader).max(0.0)
    }

    /// The thread-seconds that events took away.
    fn missing(&self) -> f64 {
        let missing = self.pool.consumers.iter().map(|&index| {
            let (consumer, had) =
                (&self.run.scenario.consumers[index], self.run.consumer(index).gain("thread_time", self.rows));
            let threads = self.run.scenario.instances_of(consumer) * consumer.threads as f64;
            if consumer.autoscale.is_some() { 0.0 } else { (threads * self.run.seconds(self.rows) - had).max(0.0) }
        });
        Some(missing.sum()).filter(|missing| *missing > 1e-6).unwrap_or(0.0)
    }

    fn thread_seconds(&self) -> f64 {
        self.pool.gain("thread_time", self.rows) + self.missing()
    }

    /// The messages a second that the threads and the services allow, by their settings outside any event.
    fn capacity_by_settings(&self) -> f64 {
        let scenario = self.run.scenario;
        let of_consumer = |&index: &usize| {
            let consumer = &scenario.consumers[index];
            let usual = scenario.instances_of(consumer) * consumer.threads as f64;
            let threads = self.run.consumer(index).gain("thread_time", self.rows) / self.run.seconds(self.rows);
            let own = match consumer.autoscale.is_some() || threads > usual {
                true => threads / self.work(),
                false => scenario.capacity_of(consumer) * (scenario.attempt_seconds(consumer) / self.work()).max(1.0),
            };
            consumer
                .calls
                .iter()
                .map(|call| scenario.services[call.service].capacity() * consumer.full_batch())
                .fold(own, f64::min)
        };
        self.pool.consumers.iter().map(of_consumer).sum()
    }

    /// The incidents, and the limits but for that behind idle threads.
    fn losses(&self) -> (Vec<Loss>, Vec<Loss>) {
        let (run, rows, own) = (self.run, self.rows, Subject::Consumer(self.consumer));
        let (mut incidents, mut limits) = (Vec::new(), Vec::new());
        let loss = |(cause, subject), seconds: f64| Loss { cause, subject, seconds: seconds.max(0.0) };
        let service = services::slowest_of(run, self.consumer, rows);
        let fault = service.and_then(|index| Some((services::fault(run, index, rows)?, Subject::Service(index))));
        let cycle = repeats::spin_in(run, self.queue, rows).map(|cause| (cause, Subject::Queue(self.queue)));
        let cycle = cycle.or(groups::loops_in(run, self.consumer, rows).then_some((RebalanceLoop, own)));
        let storm = repeats::storms_in(run, self.consumer, rows).then_some((RetryStorm, own));
        let broker_down = run.outage_in(self.consumer, rows).map(|outage| (outage, Subject::Run));

        let cold = self.pool.gain("cold_time", rows).min(self.time("processing"));
        incidents.push(loss((ColdStart, own), cold));
        incidents.push(loss((SlowerHandler, own), self.time("processing") - cold - self.attempts * self.processing));
        let waiting_for_calls = self.time("calling") - self.attempts * self.calling;
        match (fault.or(storm), service) {
            (Some(incident), _) => incidents.push(loss(incident, waiting_for_calls)),
            (None, Some(index)) => limits.extend(
                services::limit(run, index, rows)
                    .map(|cause| loss((cause, Subject::Service(index)), waiting_for_calls)),
            ),
            (None, None) => {}
        }
        let repeats = self.attempts - self.pool.gain("tried", rows);
        let refusing = service.filter(|&index| run.service(index).gain("refused", rows) > repeats / 2.0);
        let earlier = service.and_then(|index| {
            Some((services::fault_behind_retries(run, self.consumer, index, rows)?, Subject::Service(index)))
        });
        let is_retrying = self.pool.gain("duplicates", rows) < repeats / 2.0 || self.time("sleeping") > 0.0;
        let failing = fault
            .or(cycle)
            .or(storm)
            .or(earlier.filter(|_| is_retrying))
            .or(refusing.map(|index| (ServiceRefuses, Subject::Service(index))));
        let seen_again = self.pool.gain("duplicates", rows) + self.pool.gain("deduplicated", rows);
        let again = if seen_again > self.pool.gain("failed", rows) { RepeatedWork } else { Retries };
        incidents.push(loss(failing.unwrap_or((again, own)), repeats * self.work()));
        // A retry that sleeps also waits for its turn.
        let allowed = run.settings_in(rows).consumers[self.consumer].rate_limit
            * run.consumer(self.consumer).mean("instances", rows);
        match self.attempts >= 0.95 * allowed * run.seconds(rows) && allowed > 0.0 && failing.is_none() {
            true => limits.push(loss((RateLimited, own), self.time("sleeping"))),
            false => incidents.push(loss(failing.unwrap_or((Sleeping, own)), self.time("sleeping"))),
        }
        incidents.push(loss(fault.unwrap_or((BreakerOpen, own)), self.time("breaker_open")));
        let pause = broker_down.or(cycle.filter(|cycle| cycle.0 == RebalanceLoop)).unwrap_or((RebalancePause, own));
        incidents.push(loss(pause, self.time("rebalancing")));
        let gone = self.time("down") + self.missing();
        incidents.push(loss(broker_down.unwrap_or_else(|| self.why_down(gone, pause)), gone));

        // While messages go round in circles or acks are missing, that is what the other threads stand still for.
        let alarm = (run.alarm_seconds(rows) > run.seconds(rows) / 2.0).then(|| {
            let settings = &run.scenario.consumers[self.consumer];
            match !settings.to.is_empty() && !settings.publishes_apart && self.time("prefetch_full") > self.time("idle")
            {
                true => (AcksBlocked, own),
                false => (MemoryAlarm, Subject::Run),
            }
        });
        let leak = prefetch::has_leaked(run, self.consumer, rows).then_some((UnackedLeak, own));
        let retries_hold_up = fault.filter(|_| repeats > self.attempts / 4.0);
        // Each failure pauses an orderly queue for a second.
        let is_orderly = run.scenario.limits_of(&run.scenario.consumers[self.consumer]).is_orderly;
        let pauses = (is_orderly && self.pool.gain("failed", rows) > run.seconds(rows) / 4.0).then_some((Retries, own));
        let blocked = broker_down.or(retries_hold_up).or(cycle).or(leak).or(alarm).or(pauses);
        let settings = &run.settings_in(rows).consumers[self.consumer];
        let can_fill =
            run.scenario.has_topics() || settings.batch.as_ref().is_none_or(|it| it.size <= settings.prefetch);
        let states = [
            ("prefetch_full", PrefetchFull),
            ("rate_limited", RateLimited),
            ("committing", Commits),
            ("batching", if can_fill { FillingBatches } else { PrefetchFull }),
            ("polling", SlowestOfPoll),
            ("unassigned", Unassigned),
        ];
        for (state, cause) in states {
            match blocked {
                Some(incident) => incidents.push(loss(incident, self.time(state))),
                None => limits.push(loss((cause, Subject::Consumer(self.pool.most(state, rows))), self.time(state))),
            }
        }
        incidents.extend(blocked.map(|incident| loss(incident, self.time("idle"))));
        (incidents, limits)
    }

    fn why_down(&self, gone: f64, pause: (Cause, Subject)) -> (Cause, Subject) {
        let (consumer, settings) = (self.run.consumer(self.consumer), &self.run.scenario.consumers[self.consumer]);
        let lately = self.run.series.start_of(self.rows.start) - crate::base::time::seconds(settings.reconnect);
        let lately = self.run.series.times.partition_point(|&time| time < lately).min(self.rows.start);
        let was_cut_off = consumer.gain("disconnects", &(lately..self.rows.end)) > 0.0;
        let crashes = [Some(settings.on_failure), settings.on_poison].contains(&Some(Disposal::Crash));
        let is_crashed = self.run.happens_in(self.consumer, self.rows, |event| event.crash_of(self.consumer).is_some());
        let rest_would_do = (self.thread_seconds() - gone) / self.work() > gain(&self.pool.arrivals, self.rows);
        match () {
            _ if pause.0 == RebalanceLoop || self.time("rebalancing") > 0.0 && rest_would_do => pause,
            _ if consumer.gain("deploy_time", self.rows) > 0.0 && !is_crashed => {
                (Deploy, Subject::Consumer(self.consumer))
            }
            _ if was_cut_off && crashes => (Crashes, Subject::Consumer(self.consumer)),
            _ if was_cut_off && self.missing() == 0.0 && !is_crashed => {
                let repeats = consumer.gain("attempts", &self.run.all()) - consumer.gain("tried", &self.run.all());
                match repeats > 0.0 && self.run.can_time_out(self.consumer, self.rows) {
                    true => (RepeatedWork, Subject::Consumer(self.consumer)),
                    false => (BrokerDown, Subject::Run),
                }
            }
            _ => (LostInstances, Subject::Consumer(self.pool.most("down", self.rows))),
        }
    }

    /// What kept waiting messages from idle threads, if anything in particular did.
    fn idle_limit(&self) -> Option<Loss> {
        let (run, rows, backlog) = (self.run, self.rows, self.pool.deepest(self.rows));
        let (queue, own) = (&run.settings_in(rows).queues[self.queue], Subject::Consumer(self.consumer));
        let one_lane =
            super::load::busiest_shard(run, self.queue).map_or(1.0 / queue.shards as f64, |(_, share)| share);
        let at_its_rate = backlog.part.gain("delivered", rows) / run.seconds(rows) * one_lane >= 0.95 * queue.rate;
        let is_held_out = backlog.part.mean("incoming", rows) > run.mean(&backlog.waiting, rows) / 2.0;
        let (cause, subject) = match () {
            _ if !at_its_rate && run.node_is_full(rows) => (NodeFull, Subject::Run),
            _ if at_its_rate || is_held_out && run.alarm_seconds(rows) == 0.0 => {
                (QueueRate, Subject::Queue(self.queue))
            }
            _ if groups::hot_spot(run, self.consumer, self.queue, rows).is_some() => (HotPartition, own),
            _ if queue.single_active_consumer => (Unassigned, own),
            _ if prefetch::hoards_in(run, self.consumer, rows) => (Hoarding, own),
            _ => return None,
        };
        Some(Loss { cause, subject, seconds: self.time("idle") })
    }
}

/// The mean seconds that an attempt spends processing and calling, when no service makes it wait.
fn attempt_times(settings: &Scenario, consumer: &Consumer) -> (f64, f64) {
    let calls: f64 = consumer.calls.iter().map(|call| settings.services[call.service].latency.mean_seconds()).sum();
    let hops = consumer.store.hop.mean_seconds() * if consumer.store.write.reads_first() { 4.0 } else { 2.0 };
    let calling = (calls + hops) / consumer.full_batch();
    ((settings.attempt_seconds(consumer) - calling).max(0.0), calling)
}
