//! The ids of one run's messages. They look like UUIDs, because many consumers parse them as such.

use std::hash::{BuildHasher, RandomState};

use regex::bytes::Regex;

#[derive(Clone)]
pub struct MessageIds {
    /// The same in all ids of the run, and different from that of any other run.
    prefix: String,
    pattern: Regex,
}

impl MessageIds {
    pub(super) fn random() -> Self {
        let bits = RandomState::new().hash_one(0);
        let prefix =
            format!("{:08x}-{:04x}-4{:03x}-800{:x}-", bits >> 32, bits >> 16 & 0xffff, bits >> 4 & 0xfff, bits & 0xf);
        Self { pattern: Regex::new(&format!("(?i-u){prefix}([0-9a-f]{{12}})")).expect("the pattern is valid"), prefix }
    }

    /// A name for something of this run's own on the broker.
    pub fn name(&self, purpose: &str) -> String {
        format!("queuelab.{}.{purpose}", self.prefix.trim_end_matches('-'))
    }

    pub(super) fn of(&self, serial: u64) -> String {
        format!("{}{serial:012x}", self.prefix)
    }

    /// The messages that a reply answers: those in the first of its `parts` that names any. A batch can name several.
    pub fn answered_by<'a>(&self, parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u64> {
        let serials = |part| {
            let found = self.pattern.captures_iter(part);
            Vec::from_iter(found.filter_map(|id| u64::from_str_radix(std::str::from_utf8(&id[1]).ok()?, 16).ok()))
        };
        let mut serials = parts.into_iter().map(serials).find(|serials| !serials.is_empty()).unwrap_or_default();
        serials.sort_unstable();
        serials.dedup();
        serials
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_answers_each_id_of_its_own_run_once() {
        let (ids, others) = (MessageIds::random(), MessageIds::random());
        assert_eq!(ids.of(7).len(), crate::scenario::ID_BYTES);
        let body = format!("[{}, {}, {}, {}]", ids.of(26).to_uppercase(), others.of(1), ids.of(7), ids.of(26));
        assert_eq!(ids.answered_by([b"theirs", body.as_bytes()]), [7, 26]);
        assert_eq!(ids.answered_by([ids.of(3).as_bytes(), body.as_bytes()]), [3]);
        assert_eq!(others.answered_by([ids.of(3).as_bytes()]), [0; 0]);
    }
}
