//! Creates messages and publishes them.

mod callers;

use self::callers::CallerState;
use super::Purpose;
use super::arrivals::Arrivals;
use super::outbox::Outbox;
use crate::base::random::Draw;
use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::engine::metrics::ledger::Message;
use crate::engine::port::Command;
use crate::engine::world::RunContext;
use crate::scenario::{self, variable::Owner};

pub struct Producers {
    all: Vec<ProducerState>,
    /// Ranked by index, so that producers due at one instant publish in file order.
    timers: Timers<ProducerTimer>,
}

#[derive(Clone, Copy)]
enum ProducerTimer {
    Arrival,
    Outbox,
    /// The next row of a trace takes over.
    Step,
    /// A client sends, having made so many tries at this call.
    Call(u32),
    /// A client stops waiting for the message of this number.
    Timeout(u32),
}

struct ProducerState {
    arrivals: Arrivals,
    /// The arrival that has a timer. A change of rate leaves stale timers.
    due: Time,
    /// Its `stop`, or the end of the current row of its trace. No arrival is scheduled from then on.
    horizon: Time,
    created: u64,
    draws: Draw,
    key: Purpose,
    poison: Purpose,
    /// Only with a `resend` or a `rate_limit`.
    outbox: Option<Box<Outbox>>,
    /// The earliest look at the outbox that has a timer.
    outbox_due: Time,
    callers: Option<Box<CallerState>>,
}

impl ProducerState {
    #[inline(always)]
    fn create(&mut self, settings: &scenario::Producer, index: usize, created: Time) -> Message {
        self.created += 1;
        let draw = || self.draws.and(self.created);
        let key = settings.keys.map(|keys| match self.key.draw(draw(), 0) {
            draw if keys.zipf == 0.0 => draw.below(keys.count.into()) as u32,
            draw => draw.zipf(keys.count, keys.zipf),
        });
        let poison = settings.poison > 0.0 && self.poison.draw(draw(), 0).uniform() < settings.poison;
        Message::new(created, index, self.created as u32, key, poison)
    }

    #[inline(always)]
    fn schedule(&mut self, settings: &scenario::Producer, index: usize, timers: &mut Timers<ProducerTimer>) {
        self.due = self.arrivals.due();
        if self.due < self.horizon && self.created < settings.count {
            timers.set_ranked(self.due, index as u64, ProducerTimer::Arrival);
        } else {
            self.due = NEVER;
        }
    }
}

impl Producers {
    pub(super) fn new(ctx: &RunContext) -> Self {
        let seed = ctx.settings.seed;
        let (key, poison) = (Purpose::new(ctx, &["key"]), Purpose::new(ctx, &["poison"]));
        let all = ctx.settings.producers.iter().enumerate().map(|(index, settings)| {
            let is_limited =
                settings.rate_limit.is_finite() || ctx.settings.is_changed(Owner::Producer, index, "rate_limit");
            let poisson = settings.poisson.then(|| Draw::named(seed, &["producer", &settings.name, "arrivals"]));
            ProducerState {
                arrivals: Arrivals::new(settings.start, settings.rate / settings.burst as f64, poisson),
                due: NEVER,
                horizon: settings.stop,
                outbox: (is_limited || settings.resend.is_some()).then(Box::default),
                outbox_due: NEVER,
                callers: settings.callers.as_ref().map(|_| Box::new(CallerState::new(ctx, settings))),
                created: 0,
                key,
                poison,
                draws: Draw::named(seed, &["producer", &settings.name, "messages"]),
            }
        });
        let mut producers = Self { all: all.collect(), timers: Timers::default() };
        (0..producers.all.len()).for_each(|index| producers.step(ctx, index, ctx.settings.producers[index].start));
        (0..producers.all.len()).for_each(|index| producers.add_clients(ctx, index));
        producers
    }

    /// Takes up the rate that a trace has at `now`, if there is one, and schedules the next arrival.
    fn step(&mut self, ctx: &RunContext, index: usize, now: Time) {
        let (producer, settings) = (&mut self.all[index], &ctx.settings.producers[index]);
        if let Some(trace) = &settings.trace {
            let (rate, until) = trace.step_at(now);
            producer.arrivals.set_rate(now, rate / settings.burst as f64);
            producer.horizon = until.min(settings.stop);
            if until < settings.stop && producer.created < settings.count {
                self.timers.set_ranked(until, index as u64, ProducerTimer::Step);
            }
        }
        self.schedule(ctx, index);
    }

    /// The draw from which all of a message's random numbers come.
    pub(super) fn draw_of(&self, message: &Message) -> Draw {
        self.all[usize::from(message.producer)].draws.and(message.number.into())
    }

    pub fn next_due(&self) -> Time {
        self.timers.next_due()
    }

    #[inline(always)]
    fn schedule(&mut self, ctx: &RunContext, index: usize) {
        self.all[index].schedule(&ctx.settings.producers[index], index, &mut self.timers);
    }

    pub(super) fn apply_setting(&mut self, ctx: &mut RunContext, index: usize) {
        let settings = &ctx.settings.producers[index];
        if settings.trace.is_none() {
            self.all[index].arrivals.set_rate(ctx.now(), settings.rate / settings.burst as f64);
            self.schedule(ctx, index);
        }
        self.add_clients(ctx, index);
        self.flush_outbox(ctx, index, ctx.now());
    }

    pub(super) fn confirm(&mut self, ctx: &mut RunContext, index: usize, number: u32) {
        if self.all[index].outbox.as_mut().is_some_and(|outbox| outbox.confirm(ctx, number)) {
            self.flush_outbox(ctx, index, ctx.now());
        }
    }

    pub(super) fn copies_waiting(&self) -> u64 {
        self.all.iter().flat_map(|producer| &producer.outbox).map(|outbox| outbox.copies_waiting()).sum()
    }

    fn flush_outbox(&mut self, ctx: &mut RunContext, index: usize, since: Time) {
        let producer = &mut self.all[index];
        let due = producer.outbox.as_mut().map_or(NEVER, |outbox| outbox.send(ctx, index, since));
        if due < producer.outbox_due {
            producer.outbox_due = due;
            self.timers.set_ranked(due, index as u64, ProducerTimer::Outbox);
        }
    }

    /// Plays the next arrival. Messages count as created when they were due, even if a real clock has run past that.
    #[inline(always)]
    pub fn fire(&mut self, ctx: &mut RunContext) {
        let due = self.timers.next_due();
        let Some((index, timer)) = self.timers.pop().map(|(rank, timer)| (rank as usize, timer)) else { return };
        let producer = &mut self.all[index];
        match timer {
            ProducerTimer::Arrival if producer.due == due => {}
            ProducerTimer::Outbox if producer.outbox_due == due => {
                producer.outbox_due = NEVER;
                return self.flush_outbox(ctx, index, due);
            }
            ProducerTimer::Step => return self.step(ctx, index, due),
            ProducerTimer::Call(tries) => return self.call(ctx, index, tries, due),
            ProducerTimer::Timeout(number) => return self.time_out(ctx, index, number),
            _ => return,
        }
        self.send(ctx, index, due);
        self.all[index].arrivals.advance();
        self.schedule(ctx, index);
    }

    #[inline(always)]
    fn send(&mut self, ctx: &mut RunContext, index: usize, due: Time) {
        match (&self.all[index].outbox, ctx.settings.shard) {
            (None, None) => self.send_burst(ctx, index, due),
            (None, Some(shard)) => self.send_own_part(ctx, index, due, shard),
            (Some(_), _) => self.fill_outbox(ctx, index, due),
        }
    }

    /// All shards play the same arrivals, so together they send exactly what one process would.
    fn send_own_part(&mut self, ctx: &mut RunContext, index: usize, due: Time, shard: scenario::Shard) {
        let settings = &ctx.settings.producers[index];
        for _ in 0..settings.burst.min(settings.count - self.all[index].created) {
            if !shard.takes(self.all[index].created) {
                self.all[index].created += 1;
                continue;
            }
            let id = self.create(ctx, index, due);
            ctx.recorder.first_published(id);
            ctx.command(Command::Publish { producer: index as u32, first: id, count: 1 });
        }
    }

    fn fill_outbox(&mut self, ctx: &mut RunContext, index: usize, due: Time) {
        let settings = &ctx.settings.producers[index];
        for _ in 0..settings.burst.min(settings.count - self.all[index].created) {
            let id = self.create(ctx, index, due);
            self.all[index].outbox.iter_mut().for_each(|outbox| outbox.add(ctx, index, id));
            if ctx.recorder.is_full() {
                break;
            }
        }
        self.flush_outbox(ctx, index, due);
    }

    #[inline(always)]
    fn send_burst(&mut self, ctx: &mut RunContext, index: usize, due: Time) {
        let settings = &ctx.settings.producers[index];
        let burst = settings.burst.min(settings.count - self.all[index].created);
        let (producer, mut first, mut count) = (index as u32, 0, 0);
        for left in (0..burst).rev() {
            let id = self.create(ctx, index, due);
            ctx.recorder.first_published(id);
            if count == 0 {
                first = id;
            } else if id != first + count {
                ctx.command(Command::Publish { producer, first, count });
                (first, count) = (id, 0);
                // Reused ids are seldom consecutive, so such a burst takes room on the network too.
                ctx.recorder.reserve_memory(2);
            }
            count += 1;
            if left > 0 && ctx.recorder.is_full() {
                break;
            }
        }
        ctx.command(Command::Publish { producer, first, count });
    }

    #[inline(always)]
    fn create(&mut self, ctx: &mut RunContext, index: usize, created: Time) -> u32 {
        ctx.recorder.created(self.all[index].create(&ctx.settings.producers[index], index, created))
    }
}
