//! Writes a healthy random system under varying traffic, on any of the three brokers, and plants causes in it.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::steady_load::pick;

pub struct Planted {
    /// In the form of `--set`, for an empty file.
    pub settings: Vec<String>,
    pub causes: Vec<&'static Plant>,
}

pub struct Plant {
    pub name: &'static str,
    /// The finding that names it.
    pub kind: &'static str,
    /// The first letters of the brokers that can have it: Rabbit, Kafka and `M` for RocketMQ.
    brokers: &'static str,
    /// Whether it begins at a moment, and leaves the system as it was for another cause.
    is_event: bool,
    /// Whether a setting can make its finding go.
    pub is_curable: bool,
    settings: fn(&System) -> String,
}

struct System {
    broker: char,
    instances: u32,
    threads: u32,
    /// The mean messages a second, and the most that the threads can handle.
    rate: f64,
    capacity: f64,
    /// The milliseconds of processing, and as many for the call.
    half: f64,
    /// When the cause begins, for how many seconds, and how hard it hits, from 1.5 to 3.
    at: u32,
    lasts: u32,
    severity: f64,
}

impl System {
    fn event(&self, what: &str) -> String {
        format!("event.e{} = {{ at = '{}s', for = '{}s', {what} }}", self.at, self.at, self.lasts)
    }

    /// One of the two halves of the work, so much longer that the mean load is `severity` times the capacity.
    fn slowed(&self) -> f64 {
        self.half * (2.0 * self.severity * self.capacity / self.rate - 1.0)
    }

    fn on(&self, rabbitmq: &str, kafka: &str, rocketmq: &str) -> String {
        (if self.broker == 'R' {
            rabbitmq
        } else if self.broker == 'K' {
            kafka
        } else {
            rocketmq
        })
        .into()
    }
}

const fn event(
    name: &'static str,
    kind: &'static str,
    brokers: &'static str,
    is_curable: bool,
    settings: fn(&System) -> String,
) -> Plant {
    Plant { name, kind, brokers, is_event: true, is_curable, settings }
}

const fn setting(
    name: &'static str,
    kind: &'static str,
    brokers: &'static str,
    settings: fn(&System) -> String,
) -> Plant {
    Plant { name, kind, brokers, is_event: false, is_curable: true, settings }
}

pub static PLANTS: &[Plant] = &[
    event("surge", "producer-surge", "RKM", true, |s| {
        let (rate, stop) = (s.severity * s.capacity, s.at + s.lasts / 2);
        format!("producer.sale = {{ to = 'q', rate = {rate}, start = '{}s', stop = '{stop}s' }}", s.at)
    }),
    event("slower handler", "slow-consumer", "RKM", true, |s| {
        s.event(&format!("set.consumer.c.processing = '{:.0}ms'", s.slowed()))
    }),
    event("all instances down", "slow-consumer", "RM", false, |s| s.event("crash = 'consumer.c'")),
    event("scaled in", "slow-consumer", "RKM", false, |s| s.event("set.consumer.c.instances = 0")),
    event("service hangs", "downstream-saturated", "RKM", false, |s| s.event("set.service.db.state = 'hung'")),
    event("service slows", "downstream-saturated", "RKM", true, |s| {
        s.event(&format!("set.service.db.latency = '{:.0}ms'", s.slowed()))
    }),
    event("broker restarts", "broker-bound", "RKM", false, |s| {
        format!("producer.p.resend = '2m'; {}", s.event("restart = 'clean'"))
    }),
    event("member crashes", "rebalance-pause", "K", true, |s| {
        format!("event.e{0} = {{ at = '{0}s', for = '5s', crash = 'consumer.c', instances = 1 }}", s.at)
    }),
    setting("poison", "requeue-spin", "RKM", |s| {
        let blocks = s.on(
            "queue.q.type = classic",
            "consumer.c.on_failure = requeue",
            "consumer.c.orderly = true; topic.q.partitions = 48",
        );
        format!("{blocks}; producer.bad = {{ to = 'q', rate = 1, poison = '100%', start = '{}s', count = 100 }}", s.at)
    }),
    setting("small service", "downstream-saturated", "RKM", |s| {
        let (latency, threads) = (2000.0 * s.severity / s.rate, 8 * s.threads);
        let window = s.on(&format!("; consumer.c.prefetch = {threads}"), "", "");
        format!(
            "service.db = {{ concurrency = 2, latency = '{latency:.0}ms' }}; consumer.c.threads = {threads}{window}"
        )
    }),
    setting("too few threads", "slow-consumer", "RKM", |s| format!("consumer.c.processing = '{:.0}ms'", s.slowed())),
    setting("low prefetch", "prefetch-too-low", "R", |s| {
        format!(
            "consumer.c.prefetch = 1; broker.rtt = '{:.0}ms'",
            1000.0 * s.severity * f64::from(s.instances) / s.rate
        )
    }),
    setting("slow queue", "broker-bound", "R", |s| format!("broker.queue_rate = {}", s.rate / s.severity)),
    setting("missed acks", "unacked-leak", "R", |_| "consumer.c = { failure = '3%', on_failure = 'forget' }".into()),
    setting("commit for each record", "commit-bound", "K", |s| {
        let rtt = 1000.0 * s.severity * f64::from(s.instances * s.threads) / s.rate;
        format!("consumer.c.commit = record; broker.rtt = '{rtt:.0}ms'")
    }),
    setting("slowest of a poll", "batch-wait", "K", |s| {
        let slow = 8000.0 * s.severity * f64::from(s.instances) / s.rate;
        let handler =
            format!("consumer.c = {{ threads = 20, max_poll_records = 8, processing = '{:.2}ms' }}", slow / 100.0);
        format!(
            "{handler}; service.db.latency = 1ms; producer.slow = {{ to = 'q', rate = {}, cost = 100, keys = 9999 }}; producer.p.keys = 9999",
            s.rate / 8.0
        )
    }),
    setting("too few partitions", "idle-consumers", "KM", |s| {
        format!("topic.q.partitions = 1; consumer.c.instances = {}", 2 * s.instances)
    }),
    setting("hot key", "hot-partition", "KM", |s| {
        let hot = s.severity * s.capacity / f64::from(s.instances);
        format!(
            "producer.hot = {{ to = 'q', keys = 1, rate = {hot} }}; consumer.c.instances = {0}; topic.q.partitions = {0}",
            3 * s.instances
        )
    }),
    setting("long polls", "rebalance-loop", "K", |s| {
        let (interval, batch) = (500.0 * 2.0 * s.half / f64::from(s.threads) / s.severity, 700 * s.instances * 2);
        format!(
            "consumer.c.max_poll_interval = '{interval:.0}ms'; producer.import = {{ to = 'q', count = {batch}, start = '30s' }}"
        )
    }),
    setting("retry storm", "retry-storm", "RKM", |s| {
        let window = s.on("; consumer.c.prefetch = 300; queue.q.dead_letter = dlq; queue.dlq = {}", "", "");
        let latency = 2.0 * 600.0 / s.rate;
        format!(
            "consumer.c.threads = 300{window}; service.db = {{ concurrency = 2, latency = '{latency:.0}ms' }}; \
             consumer.c.calls.0.timeout = '{:.0}ms'; consumer.c.retry = {{ attempts = 4, via = 'sleep', base = 0 }}; \
             event.stall = {{ at = '{}s', for = '5s', set.service.db.state = 'hung' }}",
            15.0 * latency,
            s.at
        )
    }),
    setting("breaker", "breaker-open", "RKM", |s| {
        let blip = format!(
            "event.blip = {{ at = '{}s', for = '{:.0}ms', set.service.db.state = 'down' }}",
            s.at,
            3000.0 + 4.0 * s.half
        );
        format!(
            "consumer.c.breaker = {{ window = 4, probes = 1, open = '2m' }}; consumer.c.retry = {{ attempts = 9, via = 'sleep', base = '200ms' }}; {blip}"
        )
    }),
    setting("ack timeout", "repeated-work", "R", |s| {
        let long = format!("producer.long = {{ to = 'q', count = {}, cost = {:.0} }}", s.instances, 150_000.0 / s.half);
        format!(
            "broker.consumer_timeout = 30s; {long}; consumer.c.processing = '{:.0}ms'; consumer.c.threads = {1}; consumer.c.prefetch = {1}",
            s.half,
            s.threads + 6
        )
    }),
];

/// A system with up to `causes` causes in it.
pub fn generate(seed: u64, causes: usize) -> Planted {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let (broker, kind) = [('R', "rabbitmq"), ('K', "kafka"), ('M', "rocketmq")][seed as usize % 3];
    let (instances, threads) = (pick(random, &[3, 4, 6]), pick(random, &[1, 1, 2, 4]));
    let rate = random.random_range(12.0..30.0);
    let capacity = rate / random.random_range(0.35..0.55);
    let half = 500.0 * f64::from(instances * threads) / capacity;
    let mut system = System { broker, instances, threads, rate, capacity, half, at: 0, lasts: 0, severity: 0.0 };
    let mut taken = || match random.random_range(0..3) {
        0 => format!("'{half:.0}ms'"),
        1 => format!("{{ exponential = '{half:.0}ms' }}"),
        _ => format!("{{ mean = '{half:.0}ms', sd = '{:.0}ms' }}", half / 2.0),
    };
    let (processing, latency) = (taken(), taken());
    let partitions = format!("topic.q.partitions = {}", instances * pick(random, &[1, 2]));
    let queue = format!(
        "queue.q.type = {}; consumer.c.prefetch = {}",
        pick(random, &["classic", "quorum"]),
        threads * pick(random, &[2, 5])
    );
    let keys = if random.random_bool(0.5) { "producer.p.keys = 100000;" } else { "" };
    let mut text = format!(
        "duration = 10m; seed = {seed}; broker.kind = {kind}; {}; producer.p = {{ to = 'q', rate = {} }}; {keys}
         consumer.c = {{ from = 'q', instances = {instances}, threads = {threads}, processing = {processing} }};
         consumer.c.calls = [{{ service = 'db' }}]; consumer.c.store.write = if-newer; service.db.latency = {latency}",
        system.on(&queue, &partitions, &partitions),
        rate * random.random_range(0.6..1.3),
    );
    // Traffic drifts or steps to another level every two minutes.
    for minute in [1, 3, 5, 7] {
        let (level, over) = (rate * random.random_range(0.6..1.3), pick(random, &["0", "'2m'"]));
        text +=
            &format!("; event.traffic{minute} = {{ at = '{minute}m', over = {over}, set.producer.p.rate = {level} }}");
    }
    let mut planted: Vec<&Plant> = Vec::new();
    for turn in 0..causes {
        let fits =
            |plant: &&Plant| plant.brokers.contains(broker) && planted.iter().all(|other| other.name != plant.name);
        let plants = Vec::from_iter(PLANTS.iter().filter(fits).filter(|plant| plant.is_event || turn == 0));
        let plant = pick(random, &plants);
        system.at = random.random_range(60..200) + 200 * turn as u32 + turn as u32;
        (system.lasts, system.severity) = (random.random_range(30..90), random.random_range(1.5..3.0));
        text += &format!("; {}", (plant.settings)(&system));
        planted.push(plant);
    }
    let settings = text.split(';').map(str::trim).filter(|setting| !setting.is_empty());
    Planted { settings: settings.map(String::from).collect(), causes: planted }
}
