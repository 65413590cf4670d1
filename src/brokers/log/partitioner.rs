//! Which partition a record goes to.

use crate::base::random::Draw;

/// Kafka's `batch.size`: a producer stays on one partition for so many bytes of records with no key.
const STICKY_BYTES: u64 = 16_384;

#[derive(Default)]
pub struct Cursor {
    partition: u64,
    bytes_left: u64,
    choices: u64,
}

impl Cursor {
    /// A key's bytes are its decimal digits.
    pub fn kafka(&mut self, key: Option<u32>, size: u64, partitions: u64, stream: impl FnOnce() -> Draw) -> usize {
        if let Some(key) = key {
            let mut digits = std::io::Cursor::new([0; 10]);
            std::io::Write::write_fmt(&mut digits, format_args!("{key}")).expect("a u32 has at most ten digits");
            return kafka_partition(&digits.get_ref()[..digits.position() as usize], partitions);
        }
        if self.bytes_left == 0 {
            self.choices += 1;
            (self.partition, self.bytes_left) = (stream().and(self.choices).below(partitions), STICKY_BYTES);
        }
        self.bytes_left = self.bytes_left.saturating_sub(size.max(1));
        self.partition as usize
    }

    /// A key is a Java integer, whose hash code is itself.
    pub fn rocketmq(&mut self, key: Option<u32>, partitions: u64) -> usize {
        crate::scenario::lanes::pick_shard(partitions, key, &mut self.choices)
    }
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
