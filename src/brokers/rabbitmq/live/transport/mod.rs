//! Passes the clients' commands on to a real RabbitMQ.

mod commands;
mod observations;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lapin::Channel;
use slab::Slab;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::addressing::Addressing;
use super::amqp::endpoint::{AmqpResult, LazyConnection};
use super::amqp::operator::Removal;
use super::amqp::publisher::{Publish, Publisher, confirming};
use super::amqp::subscriber::Request;
use super::amqp::topology::Names;
use super::amqp::{Observation, observer};
use super::session::AmqpSession;
use super::tracker::Tracker;
use crate::base::time::{SECOND, from_nanos};
use crate::engine::live::{Incident, Reporter, Transport};
use crate::engine::metrics::{Census, Worker};
use crate::engine::port::{Command, MessageId};
use crate::engine::world::RunContext;
use crate::scenario::Event;
use crate::scenario::timeline::DueEvents;

/// More producers than this share connections, each of which costs a thread.
const PUBLISHERS_MAX: usize = 32;
const SUBSCRIBING_MAX: Duration = Duration::from_secs(300);
/// How long the consumers get to close before the drain.
const CLOSING_MAX: Duration = Duration::from_secs(3);

pub struct AmqpTransport<'a> {
    session: &'a AmqpSession,
    reporter: Reporter<Observation>,
    names: &'a Names,
    addressing: Addressing,
    tracker: Tracker,
    publishers: Vec<PublisherHandle>,
    /// By consumer, and by as many of its instances as fit one connection.
    subscribers: BTreeMap<(usize, u32), UnboundedSender<Request>>,
    subscriptions: Vec<ConsumerChannel>,
    /// Tells purges and replays that the run is over.
    stopped: Arc<AtomicBool>,
    /// Connected early, so that a failure comes before any load. The observer takes it at the start.
    observer_connection: Option<(LazyConnection, Channel)>,
    /// The tasks that run until they are aborted.
    watchers: Vec<JoinHandle<()>>,
}

struct PublisherHandle {
    requests: UnboundedSender<Publish>,
    unanswered: VecDeque<MessageId>,
    answered: Arc<AtomicU64>,
}

struct ConsumerChannel {
    worker: Worker,
    requests: UnboundedSender<Request>,
    /// Delivery tags and messages, by receipt.
    unacked: Slab<(u64, MessageId)>,
    state: ChannelState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ChannelState {
    Open,
    Cancelled,
    Closed,
}

impl PublisherHandle {
    fn send(&mut self, publish: Publish) {
        self.forget_answered();
        self.unanswered.push_back(publish.label.message);
        let _ = self.requests.send(publish);
    }

    fn forget_answered(&mut self) {
        self.unanswered.drain(..self.answered.swap(0, Relaxed) as usize);
    }
}

impl ConsumerChannel {
    /// A task that has ended has said why.
    fn request(&self, request: Request) {
        let _ = self.requests.send(request);
    }
}

impl<'a> AmqpTransport<'a> {
    pub fn connect(
        ctx: &RunContext,
        session: &'a AmqpSession,
        names: &'a Names,
        reporter: Reporter<Observation>,
    ) -> AmqpResult<Self> {
        let (runtime, endpoint) = (&session.runtime, &session.endpoint);
        let mut observer_connection = LazyConnection::new(endpoint, &reporter);
        let observer_channel = runtime.block_on(observer_connection.channel())?;
        let publisher = |_| {
            let (mut link, (requests, receiver)) = (LazyConnection::new(endpoint, &reporter), unbounded_channel());
            let channel = runtime.block_on(async { confirming(link.channel().await?).await })?;
            let answered = Arc::new(AtomicU64::new(0));
            runtime.spawn(
                Publisher { link, channel, reporter: reporter.clone(), answered: answered.clone() }.run(receiver),
            );
            Ok(PublisherHandle { requests, unanswered: VecDeque::new(), answered })
        };
        Ok(Self {
            publishers: (0..ctx.settings.producers.len().min(PUBLISHERS_MAX))
                .map(publisher)
                .collect::<AmqpResult<_>>()?,
            session,
            reporter,
            names,
            addressing: Addressing::new(ctx, names),
            tracker: Tracker::new(&ctx.settings),
            subscribers: BTreeMap::new(),
            subscriptions: Vec::new(),
            stopped: Arc::default(),
            observer_connection: Some((observer_connection, observer_channel)),
            watchers: Vec::new(),
        })
    }

    /// Starts an event's purge and its replay.
    fn start_event(&mut self, ctx: &RunContext, event: &Event) {
        let replay = event.replay.map(|replay| (replay.from, Some(replay), replay.rate, event.lasts));
        let purge = event.purge.map(|queue| (queue, None, f64::INFINITY, crate::base::time::NEVER));
        for (queue, to, rate, lasts) in replay.into_iter().chain(purge) {
            let lanes = ctx.settings.lanes().of(queue).map(|lane| (lane, self.names.lanes[lane].clone())).collect();
            let removal = Removal { lanes, to, gap: Duration::from_nanos(from_nanos(SECOND as f64 / rate)) };
            let (began, stopped) = (Instant::now(), self.stopped.clone());
            let stop = move || stopped.load(Relaxed) || began.elapsed() >= Duration::from_nanos(lasts);
            self.session.runtime.spawn(removal.run(
                LazyConnection::new(&self.session.endpoint, &self.reporter),
                self.reporter.clone(),
                stop,
            ));
        }
    }

    /// Waits until every consumer's requests so far have been carried out.
    async fn flush(&self) {
        let flushes = self.subscribers.values().map(|requests| {
            let (done, wait) = tokio::sync::oneshot::channel();
            let _ = requests.send(Request::Flush(done));
            wait
        });
        futures_util::future::join_all(flushes).await;
    }
}

impl Transport for AmqpTransport<'_> {
    type Observation = Observation;

    fn handle_command(&mut self, ctx: &mut RunContext, command: Command) {
        self.send(ctx, command);
    }

    fn start(&mut self) {
        let mut interruptions = self.session.interruptions.clone();
        self.session.runtime.block_on(async {
            tokio::select! {
                _ = timeout(SUBSCRIBING_MAX, self.flush()) => {}
                _ = interruptions.wait_for(|count| *count > 0) => {}
            }
        });
        if let Some((link, channel)) = self.observer_connection.take() {
            let observe = observer::observe(link, channel, self.names.clone(), self.reporter.clone());
            self.watchers.push(self.session.runtime.spawn(observe));
        }
        let reporter = self.reporter.clone();
        self.watchers.push(self.session.runtime.spawn(async move {
            if interruptions.wait_for(|count| *count > 0).await.is_ok() {
                reporter.report(Incident::Interrupted);
            }
        }));
    }

    fn apply_events(&mut self, ctx: &mut RunContext, events: &DueEvents) {
        events.started.iter().for_each(|occurrence| self.start_event(ctx, &ctx.settings.events[occurrence.event]));
    }

    fn handle_observation(&mut self, ctx: &mut RunContext, observation: Observation) -> Option<Incident> {
        self.record(ctx, observation)
    }

    /// Also notes the messages that exist although the drain may not find them.
    fn stop(&mut self) {
        self.stopped.store(true, Relaxed);
        for publisher in &mut self.publishers {
            publisher.forget_answered();
            publisher.unanswered.iter().for_each(|&id| self.tracker.find_unconfirmed(id));
        }
        self.publishers.clear();
        for (id, subscription) in (0..).zip(&self.subscriptions) {
            subscription.unacked.iter().for_each(|(_, &(_, message))| self.tracker.find(message, false));
            subscription.request(Request::Close(id));
        }
    }

    fn drain(&mut self, limit: Duration) -> Result<(), String> {
        let (mut link, mut interruptions) =
            (LazyConnection::new(&self.session.endpoint, &self.reporter), self.session.interruptions.clone());
        interruptions.mark_unchanged();
        self.session.runtime.block_on(async {
            let _ = timeout(CLOSING_MAX, self.flush()).await;
            let drained = tokio::select! {
                drained = async { observer::drain(&link.channel().await?, self.names, &self.reporter).await } => drained,
                () = tokio::time::sleep(limit) => Err("that took too long".into()),
                _ = interruptions.changed() => Err("that was interrupted".into()),
            };
            link.close().await;
            drained
        })
    }

    fn reconcile(&mut self, ctx: &mut RunContext, late: impl Iterator<Item = Observation>, is_drained: bool) {
        late.for_each(|observation| self.record_late(ctx, observation));
        if is_drained {
            self.tracker.reconcile(ctx);
        }
    }

    fn census(&self, ctx: &RunContext, census: &mut Census) {
        let mut unacked = vec![0; self.names.lanes.len()];
        for subscription in &self.subscriptions {
            unacked[subscription.worker.lane] += subscription.unacked.len() as u64;
        }
        census.in_transit(self.tracker.copies());
        (0..).zip(unacked).for_each(|(lane, unacked)| census.polled_depth(&ctx.recorder, lane, unacked));
    }
}

impl Drop for AmqpTransport<'_> {
    fn drop(&mut self) {
        self.watchers.iter().for_each(JoinHandle::abort);
    }
}
