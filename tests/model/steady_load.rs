//! Writes a random system under a steady load, on any of the three brokers.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub struct System {
    /// With a producer `p` and a consumer `c`, but no `duration` and no rate.
    pub text: String,
    /// The mean seconds of work for one message.
    pub work: f64,
    /// The messages a second that the threads could handle, if nothing else held them up.
    pub ideal_rate: f64,
}

pub fn generate(seed: u64) -> System {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let kind = ["rabbitmq", "kafka", "rocketmq"][seed as usize % 3];
    let (instances, threads) = (pick(random, &[1, 2, 4, 6]), pick(random, &[1, 1, 4, 10]));
    let millis = pick(random, &[2, 10, 50, 400]);
    let taken = |random: &mut ChaCha8Rng| match random.random_range(0..4) {
        0 => format!("'{millis}ms'"),
        1 => format!("{{ exponential = '{millis}ms' }}"),
        2 => format!("{{ uniform = ['0ms', '{}ms'] }}", 2 * millis),
        _ => format!("{{ mean = '{millis}ms', sd = '{}ms' }}", millis * 3 / 2),
    };
    let mut lines = vec![
        format!("seed = {seed}\nbroker.kind = '{kind}'\nbroker.rtt = '{}'", pick(random, &["200us", "1ms", "10ms"])),
        format!("producer.p.to = 'q'\nconsumer.c.from = 'q'\nconsumer.c.instances = {instances}"),
        format!("consumer.c.threads = {threads}"),
    ];
    let time = taken(random);
    lines.push(match random.random_bool(0.3) {
        true => {
            let concurrency = pick(random, &[4, 16, 100]);
            format!("consumer.c.calls = [{{ service = 'db' }}]\nservice.db = {{ latency = {time}, concurrency = {concurrency} }}")
        }
        false => format!("consumer.c.processing = {time}"),
    });
    let partitions = format!("topic.q.partitions = {}", pick(random, &[1, 4, 12]));
    let own: &[String] = &match kind {
        "rabbitmq" => [
            format!("queue.q.type = '{}'", pick(random, &["classic", "quorum"])),
            format!("consumer.c.prefetch = {}", pick(random, &[1, threads, 2 * threads, 250, 0])),
        ],
        "kafka" => [
            format!("{partitions}\nconsumer.c.commit = '{}'", pick(random, &["batch", "record", "auto"])),
            format!("consumer.c.max_poll_records = {}", pick(random, &[1, 10, 100])),
        ],
        _ => [partitions, format!("consumer.c.orderly = {}", random.random_bool(0.3))],
    };
    lines.extend_from_slice(own);
    let extras = [
        (0.3, format!("producer.p.keys = {}", pick(random, &["50", "100000", "{ count = 1000, zipf = 1 }"]))),
        (0.15, "producer.p.burst = 10".into()),
        (
            0.2,
            format!(
                "consumer.c.failure = '5%'\nconsumer.c.retry = {{ attempts = 9, via = 'sleep', base = '{millis}ms' }}"
            ),
        ),
    ];
    lines.extend(extras.into_iter().filter(|extra| random.random_bool(extra.0)).map(|extra| extra.1));
    let work = f64::from(millis) / 1000.0;
    System { text: lines.join("\n") + "\n", work, ideal_rate: f64::from(instances * threads) / work }
}

pub fn pick<T: Copy>(random: &mut ChaCha8Rng, options: &[T]) -> T {
    options[random.random_range(0..options.len())]
}
