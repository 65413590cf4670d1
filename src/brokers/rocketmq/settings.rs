//! RocketMQ's own settings.

use crate::base::time::Time;

#[derive(Clone, Copy, Debug, Default)]
pub struct RocketMqGroup {
    pub orderly: bool,
    pub max_reconsume_times: u64,
    pub consume_timeout: Time,
}
