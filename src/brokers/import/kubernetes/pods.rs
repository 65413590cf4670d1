//! What a Deployment says of a consumer: its replicas, its grace period and its rolling update.

use serde_json::Value;

use super::{Workload, items, number, number_or, seconds, text};
use crate::brokers::import::draft::Draft;

/// No manifest says how long an application takes to subscribe.
const STARTUP_SECONDS: f64 = 10.0;

/// Returns the instances in each pod.
pub fn apply(workload: &Workload, consumer: &str, draft: &mut Draft) -> i64 {
    let (table, spec) = (draft.table("consumer", consumer), &workload.pods["spec"]);
    let count = |key| table.get(key).and_then(|value| value.as_integer());
    let (each, most_in_each) = (count("instances").unwrap_or(1).max(1), count("autoscale.max"));
    let is_each_unknown = table.is_placeholder("instances");
    let (replicas, is_unknown) = number_or(&spec["replicas"], 1.0);
    let (least, most) =
        super::autoscaler::bounds(workload).map_or((0.0, f64::INFINITY), |(least, most)| (least.0.max(1.0), most.0));
    let pods = replicas.max(least).min(most) as i64;
    let each_has = if is_each_unknown { "perhaps 1".into() } else { each.to_string() };
    let remark = format!("the pods of `{}` ({pods}), times the consumers in each ({each_has})", workload.name);
    table
        .set("instances", pods.saturating_mul(each))
        .because(remark)
        .placeholder(is_unknown || spec.is_null() || is_each_unknown && each > 1);
    if let Some(most) = most_in_each {
        table.set("autoscale.max", most.saturating_mul(pods.max(1))).because("Spring's max-concurrency, in each pod");
    }
    let pod = &spec["template"]["spec"];
    let probes = items(&pod["containers"])
        .iter()
        .flat_map(|container| [&container["startupProbe"], &container["readinessProbe"]]);
    let startup = probes.filter_map(|probe| number(&probe["initialDelaySeconds"])).reduce(f64::max);
    table
        .set("startup", seconds(startup.unwrap_or(STARTUP_SECONDS)))
        .placeholder(true)
        .because("how long a new pod takes to subscribe");
    if spec.is_null() {
        return each;
    }
    let (grace, is_unknown) = number_or(&pod["terminationGracePeriodSeconds"], 30.0);
    table.set("grace", seconds(grace)).because("terminationGracePeriodSeconds").placeholder(is_unknown);
    rolling_update(&workload.pods, consumer, (pods, each), draft);
    let containers = items(&pod["containers"]);
    let left_out = [
        ("`minReadySeconds`", number(&spec["minReadySeconds"]).is_some_and(|seconds| seconds > 0.0)),
        ("the `preStop` hook", containers.iter().any(|it| !it["lifecycle"]["preStop"].is_null())),
        (
            "`envFrom`, which may override the application's settings,",
            containers.iter().any(|it| !it["envFrom"].is_null()),
        ),
    ];
    left_out.iter().filter(|it| it.1).for_each(|(what, _)| draft.ignore(format!("{what} of `{}`", workload.name)));
    each
}

fn rolling_update(object: &Value, consumer: &str, (pods, each): (i64, i64), draft: &mut Draft) {
    let strategy = &object["spec"]["strategy"];
    // Kubernetes rounds a share to whole pods, and the simulation would round it to instances.
    let limit = |key: &str, round: fn(f64) -> f64| -> (toml_edit::Value, bool) {
        let value = &strategy["rollingUpdate"][key];
        let instances = |pods: f64| (pods as i64).saturating_mul(each).into();
        let share = |percent: f64| {
            if each == 1 { format!("{percent}%").into() } else { instances(round(percent * pods as f64 / 100.0)) }
        };
        match (text(value).strip_suffix('%').and_then(|percent| number(&percent.into())), number(value)) {
            (Some(percent), _) => (share(percent), false),
            (_, Some(pods)) => (instances(pods), false),
            _ => (share(25.0), !value.is_null()),
        }
    };
    let (surge, unavailable, why) = match (text(&object["kind"]), text(&strategy["type"])) {
        ("StatefulSet", _) => ((0.into(), false), (each.into(), false), "a StatefulSet replaces one pod at a time"),
        (_, "Recreate") => ((0.into(), false), ("100%".into(), false), "Recreate stops all pods first"),
        _ => (limit("maxSurge", f64::ceil), limit("maxUnavailable", f64::floor), "maxSurge and maxUnavailable"),
    };
    // Kubernetes takes one pod down if both round to 0.
    let is_stuck = [&surge, &unavailable].iter().all(|limit| limit.0.as_integer() == Some(0));
    let unavailable = if is_stuck { (each.into(), unavailable.1) } else { unavailable };
    draft.table("variant", "deploy").set("description", "A new version is deployed, by the manifest's strategy");
    let event = draft.event_in("deploy", &format!("deploy-{consumer}"));
    event.set("at", "10s").placeholder(true).set("deploy.consumer", consumer);
    event.set("deploy.surge", surge.0).placeholder(surge.1).because(why);
    event.set("deploy.unavailable", unavailable.0).placeholder(unavailable.1);
}
