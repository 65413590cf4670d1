//! The remedies that are particular to RocketMQ.

use super::settings::RocketMqGroup;
use crate::brokers::Cause::*;
use crate::brokers::log::remedies as log;
use crate::brokers::remedy::{Case, lengthen, one, raise};
use crate::results::Remedy;
use crate::scenario::Disposal;

pub fn remedies(case: &Case) -> Vec<Option<Remedy>> {
    let (consumer, group) = (case.consumer, case.consumer.own::<RocketMqGroup>());
    let unordered = || one("give up the order", [case.own("orderly", false)]).filter(|_| group.orderly);
    let by_the_broker = || {
        let once = consumer.retry.as_ref().map(|_| case.own("retry.attempts", 1));
        let hands_back = (consumer.on_failure != Disposal::Requeue).then(|| case.own("on_failure", "requeue"));
        let settings = Vec::from_iter(once.into_iter().chain(hands_back));
        one("leave retries to the broker", &settings[..]).filter(|_| !settings.is_empty())
    };
    let rejects =
        |title, disposal| one(title, case.rejects_instead_of(disposal)).filter(|remedy| !remedy.sizes[0].is_empty());
    match case.cause {
        Sleeping | Retries | SpinOnFailures => vec![by_the_broker(), unordered()],
        SpinOnPoison => {
            vec![one("reject poison to the dead-letter topic", [case.own("on_poison", "reject")]), unordered()]
        }
        Crashes | RebalanceLoop => vec![rejects("reject what fails, and do not crash", Disposal::Crash)],
        HotPartition => [log::remedies(case), vec![unordered()]].concat(),
        RebalancePause => vec![unordered()],
        RepeatedWork if !group.orderly && group.consume_timeout < case.scenario.duration => {
            vec![lengthen("lengthen the consume timeout", group.consume_timeout, 3.0, |time| {
                case.own("consume_timeout", time)
            })]
        }
        Parked(_) => {
            let times = |count| vec![case.own("max_reconsume_times", count)];
            vec![by_the_broker(), raise("allow more retries", group.max_reconsume_times, (3.0, 65_534), times)]
        }
        Lost("swallowed") => vec![by_the_broker(), rejects("reject what fails, and do not drop it", Disposal::Ack)],
        _ => log::remedies(case),
    }
}
