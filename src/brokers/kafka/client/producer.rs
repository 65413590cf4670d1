//! The Java producer's choice of partition.

use crate::base::random::Draw;
use crate::brokers::kafka::settings::{BATCH_BYTES, KafkaGroup};
use crate::brokers::log::{Cursor, LogProducer, Outgoing, ProducerRules, Sender};
use crate::engine::world::RunContext;

pub const PRODUCER: ProducerRules = ProducerRules {
    partitioner,
    consumers_refresh: |ctx, consumer| ctx.settings.consumers[consumer].own::<KafkaGroup>().metadata_max_age,
};

/// A key's bytes are its decimal digits. With no key, a sender stays on one partition until it has filled a batch.
fn partitioner(ctx: &RunContext, cursor: &mut Cursor, record: Outgoing, partitions: u64) -> usize {
    if let Some(key) = record.key {
        return kafka_partition(itoa::Buffer::new().format(key).as_bytes(), partitions);
    }
    if cursor.bytes_left == 0 {
        let scenario = &ctx.settings;
        let (names, batch_bytes): (&[&str], _) = match record.sender {
            Sender::Producer(index) => {
                let producer = &scenario.producers[index as usize];
                (&["producer", &producer.name, "partition"], producer.own.or_default::<LogProducer>().batch_bytes)
            }
            Sender::Consumer(index) => {
                (&["consumer", &scenario.consumers[index as usize].name, "partition"], BATCH_BYTES)
            }
            Sender::Replay => (&["replay", "partition"], BATCH_BYTES),
        };
        cursor.choices += 1;
        cursor.partition = Draw::named(scenario.seed, names).and(cursor.choices).below(partitions);
        cursor.bytes_left = batch_bytes;
    }
    cursor.bytes_left = cursor.bytes_left.saturating_sub(record.size.max(1));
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
