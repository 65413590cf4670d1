//! RabbitMQ's own lints.

mod dead_letters;
mod priorities;
mod requeues;
mod topology;
mod windows;

use crate::brokers::lint::Rule;

pub const RULES: &[Rule] = &[
    ("no-dead-letter", dead_letters::missing_target),
    ("dead-letter-cycle-drops", dead_letters::dropping_cycles),
    ("dead-letter-cycle-endless", dead_letters::endless_cycles),
    ("retry-reenters-loop", dead_letters::retries_without_exit),
    ("unbounded-dead-letter-queue", dead_letters::unbounded),
    ("unlimited-requeue", requeues::unlimited),
    ("mixed-ttl", topology::mixed_ttls),
    ("unroutable", topology::unroutable),
    ("archived-plugin", topology::archived_plugin),
    ("quorum-reject-publish-dlx", topology::quorum_reject_publish_dlx),
    ("at-least-once-without-reject-publish", dead_letters::weakened_strategy),
    ("batch-over-prefetch", windows::batch_over_prefetch),
    ("work-outlasts-timeout", windows::outlasts_timeout),
    ("work-outlasts-heartbeat", windows::outlasts_heartbeat),
    ("idle-setting", priorities::idle),
];
