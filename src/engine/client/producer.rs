//! Creates messages and publishes them.

use super::Purpose;
use super::arrivals::Arrivals;
use super::outbox::Outbox;
use crate::base::random::Draw;
use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::engine::metrics::ledger::Message;
use crate::engine::port::Command;
use crate::engine::world::World;
use crate::scenario::{self, dial::Owner};

pub struct Producers {
    all: Vec<Producer>,
    /// Ranked by index, so that producers due at one instant publish in file order.
    agenda: Timers<Duty>,
}

#[derive(Clone, Copy)]
enum Duty {
    Arrival,
    Outbox,
    /// The next row of a trace takes over.
    Step,
}

struct Producer {
    arrivals: Arrivals,
    /// The arrival that is on the agenda. A change of rate leaves stale entries there.
    due: Time,
    /// Its `stop`, or the end of the current row of its trace. No arrival is scheduled from then on.
    horizon: Time,
    created: u64,
    draws: Draw,
    key: Purpose,
    poison: Purpose,
    /// Only with a `resend` or a `rate_limit`.
    outbox: Option<Box<Outbox>>,
    /// The earliest look at the outbox that is on the agenda.
    outbox_due: Time,
}

impl Producer {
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
    fn schedule(&mut self, settings: &scenario::Producer, index: usize, agenda: &mut Timers<Duty>) {
        self.due = self.arrivals.due();
        if self.due < self.horizon && self.created < settings.count {
            agenda.set_ranked(self.due, index as u64, Duty::Arrival);
        } else {
            self.due = NEVER;
        }
    }
}

impl Producers {
    pub(super) fn new(world: &World) -> Self {
        let seed = world.scenario.seed;
        let (key, poison) = (Purpose::new(world, &["key"]), Purpose::new(world, &["poison"]));
        let all = world.scenario.producers.iter().enumerate().map(|(index, settings)| {
            let is_limited =
                settings.rate_limit.is_finite() || world.scenario.is_turned(Owner::Producer, index, "rate_limit");
            let poisson = settings.poisson.then(|| Draw::named(seed, &["producer", &settings.name, "arrivals"]));
            Producer {
                arrivals: Arrivals::new(settings.start, settings.rate / settings.burst as f64, poisson),
                due: NEVER,
                horizon: settings.stop,
                outbox: (is_limited || settings.resend.is_some()).then(Box::default),
                outbox_due: NEVER,
                created: 0,
                key,
                poison,
                draws: Draw::named(seed, &["producer", &settings.name, "messages"]),
            }
        });
        let mut producers = Self { all: all.collect(), agenda: Timers::default() };
        (0..producers.all.len()).for_each(|index| producers.step(world, index, world.scenario.producers[index].start));
        producers
    }

    /// Takes up the rate that a trace has at `now`, if there is one, and schedules the next arrival.
    #[inline(never)]
    fn step(&mut self, world: &World, index: usize, now: Time) {
        let (producer, settings) = (&mut self.all[index], &world.scenario.producers[index]);
        if let Some(trace) = &settings.trace {
            let (rate, until) = trace.step_at(now);
            producer.arrivals.set_rate(now, rate / settings.burst as f64);
            producer.horizon = until.min(settings.stop);
            if until < settings.stop && producer.created < settings.count {
                self.agenda.set_ranked(until, index as u64, Duty::Step);
            }
        }
        self.schedule(world, index);
    }

    /// The draw from which all of a message's random numbers come.
    #[inline(always)]
    pub(super) fn draw_of(&self, message: &Message) -> Draw {
        self.all[usize::from(message.producer)].draws.and(message.number.into())
    }

    #[inline(always)]
    pub fn next_due(&self) -> Time {
        self.agenda.next_due()
    }

    #[inline(always)]
    fn schedule(&mut self, world: &World, index: usize) {
        self.all[index].schedule(&world.scenario.producers[index], index, &mut self.agenda);
    }

    pub(super) fn retune(&mut self, world: &mut World, index: usize) {
        let settings = &world.scenario.producers[index];
        if settings.trace.is_none() {
            self.all[index].arrivals.set_rate(world.now, settings.rate / settings.burst as f64);
            self.schedule(world, index);
        }
        self.tend_outbox(world, index, world.now);
    }

    #[inline(never)]
    pub(super) fn confirm(&mut self, world: &mut World, index: usize, number: u32) {
        if self.all[index].outbox.as_mut().is_some_and(|outbox| outbox.confirm(world, number)) {
            self.tend_outbox(world, index, world.now);
        }
    }

    pub(super) fn copies_waiting(&self) -> u64 {
        self.all.iter().flat_map(|producer| &producer.outbox).map(|outbox| outbox.copies_waiting()).sum()
    }

    #[inline(never)]
    fn tend_outbox(&mut self, world: &mut World, index: usize, since: Time) {
        let producer = &mut self.all[index];
        let due = producer.outbox.as_mut().map_or(NEVER, |outbox| outbox.send(world, index, since));
        if due < producer.outbox_due {
            producer.outbox_due = due;
            self.agenda.set_ranked(due, index as u64, Duty::Outbox);
        }
    }

    /// Plays the next arrival. Messages count as created when they were due, even if a real clock has run past that.
    #[inline(always)]
    pub fn fire(&mut self, world: &mut World) {
        let due = self.agenda.next_due();
        let Some((index, duty)) = self.agenda.pop().map(|(rank, duty)| (rank as usize, duty)) else { return };
        let producer = &mut self.all[index];
        match duty {
            Duty::Arrival if producer.due == due => {}
            Duty::Outbox if producer.outbox_due == due => {
                producer.outbox_due = NEVER;
                return self.tend_outbox(world, index, due);
            }
            Duty::Step => return self.step(world, index, due),
            _ => return,
        }
        let settings = &world.scenario.producers[index];
        if producer.outbox.is_some() || settings.burst != 1 {
            return self.send_several(world, index, due);
        }
        let first = world.recorder.created(producer.create(settings, index, due));
        producer.arrivals.advance();
        producer.schedule(settings, index, &mut self.agenda);
        world.recorder.published(first);
        world.command(Command::Publish { producer: index as u32, first, count: 1 });
    }

    #[inline(never)]
    fn send_several(&mut self, world: &mut World, index: usize, due: Time) {
        if self.all[index].outbox.is_some() {
            self.fill_outbox(world, index, due)
        } else {
            self.send_burst(world, index, due)
        }
        self.all[index].arrivals.advance();
        self.schedule(world, index);
    }

    #[inline(never)]
    fn fill_outbox(&mut self, world: &mut World, index: usize, due: Time) {
        let settings = &world.scenario.producers[index];
        for _ in 0..settings.burst.min(settings.count - self.all[index].created) {
            let id = self.create(world, index, due);
            self.all[index].outbox.iter_mut().for_each(|outbox| outbox.add(world, index, id));
            if world.recorder.meters.ledger.is_full() {
                break;
            }
        }
        self.tend_outbox(world, index, due);
    }

    #[inline(never)]
    fn send_burst(&mut self, world: &mut World, index: usize, due: Time) {
        let settings = &world.scenario.producers[index];
        let burst = settings.burst.min(settings.count - self.all[index].created);
        let (producer, mut first, mut count) = (index as u32, self.create(world, index, due), 1);
        world.recorder.published(first);
        for _ in 1..burst {
            let id = self.create(world, index, due);
            world.recorder.published(id);
            if id != first + count {
                world.command(Command::Publish { producer, first, count });
                (first, count) = (id, 0);
                // Reused ids are seldom consecutive, so such a burst takes room on the network too.
                world.recorder.meters.ledger.reserved += 2;
            }
            count += 1;
            if world.recorder.meters.ledger.is_full() {
                break;
            }
        }
        world.command(Command::Publish { producer, first, count });
    }

    #[inline(always)]
    fn create(&mut self, world: &mut World, index: usize, created: Time) -> u32 {
        world.recorder.created(self.all[index].create(&world.scenario.producers[index], index, created))
    }
}
