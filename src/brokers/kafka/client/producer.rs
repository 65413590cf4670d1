//! The Java producer's choice of partition, and its retries.

use crate::base::random::Draw;
use crate::base::time::SECOND;
use crate::brokers::log::{Cursor, ProducerRules, Sender};
use crate::engine::port::MessageId;
use crate::engine::world::RunContext;

/// The retries last for `delivery.timeout.ms`.
pub const PRODUCER: ProducerRules = ProducerRules { partitioner, retries_for: Some(120 * SECOND) };

/// `batch.size`: a producer stays on one partition for so many bytes of records with no key.
const STICKY_BYTES: u64 = 16_384;

/// A key's bytes are its decimal digits.
fn partitioner(ctx: &RunContext, cursor: &mut Cursor, sender: Sender, id: MessageId, partitions: u64) -> usize {
    if let Some(key) = ctx.recorder.message(id).key() {
        return kafka_partition(itoa::Buffer::new().format(key).as_bytes(), partitions);
    }
    if cursor.bytes_left == 0 {
        let scenario = &ctx.settings;
        let names: &[&str] = match sender {
            Sender::Producer(index) => &["producer", &scenario.producers[index as usize].name, "partition"],
            Sender::Consumer(index) => &["consumer", &scenario.consumers[index as usize].name, "partition"],
            Sender::Replay => &["replay", "partition"],
        };
        cursor.choices += 1;
        cursor.partition = Draw::named(scenario.seed, names).and(cursor.choices).below(partitions);
        cursor.bytes_left = STICKY_BYTES;
    }
    cursor.bytes_left = cursor.bytes_left.saturating_sub(ctx.size_of(id).max(1));
    cursor.partition as usize
}

fn kafka_partition(key: &[u8], partitions: u64) -> usize {
    (u64::from(murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions) as usize
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_land_where_the_java_client_puts_them() {
        let vectors = [
            ("", [0, 1, 9]),
            ("a", [1, 0, 4]),
            ("ab", [2, 2, 2]),
            ("abc", [0, 3, 3]),
            ("abcd", [2, 0, 8]),
            ("21", [0, 0, 0]),
            ("foobar", [0, 2, 6]),
            ("order-1", [1, 2, 10]),
            ("order-2", [0, 3, 3]),
            ("user-42", [1, 0, 4]),
            ("订单-1", [1, 3, 7]),
        ];
        for (key, partitions) in vectors {
            assert_eq!([3, 4, 12].map(|count| super::kafka_partition(key.as_bytes(), count)), partitions, "{key}");
        }
    }
}
