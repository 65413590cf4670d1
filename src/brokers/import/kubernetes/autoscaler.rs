//! An HPA or a KEDA ScaledObject, as a consumer's `autoscale`.

use serde_json::Value;

use super::{Workload, items, number, number_or, seconds, text};
use crate::brokers::import::Importer;
use crate::brokers::import::draft::{Draft, DraftTable};

/// An external metric with one of these in its name is taken for the backlog.
const BACKLOG_WORDS: [&str; 6] = ["lag", "messages", "queue", "depth", "backlog", "ready"];

/// What an autoscaler follows. Each number comes with whether it is invented.
#[derive(Default)]
pub struct Trigger {
    /// The queue or the topic, if it names one.
    pub source: Option<String>,
    pub group: Option<String>,
    /// Messages for each pod, and those at which the first pod starts.
    pub target: (f64, bool),
    pub activation: (f64, bool),
    /// Further settings of the consumer.
    pub settings: DraftTable,
    pub ignored: Vec<String>,
}

/// The fewest and the most pods.
pub fn bounds(workload: &Workload) -> Option<((f64, bool), (f64, bool))> {
    let spec = &workload.scaler["spec"];
    match text(&workload.scaler["kind"]) {
        "" => None,
        "ScaledObject" => Some((number_or(&spec["minReplicaCount"], 0.0), number_or(&spec["maxReplicaCount"], 100.0))),
        _ => Some((
            number_or(&spec["minReplicas"], 1.0),
            number(&spec["maxReplicas"]).map_or((10.0, true), |most| (most, false)),
        )),
    }
}

/// `each` is the instances in one pod.
pub fn apply(workload: &Workload, consumer: &str, each: i64, importer: &Importer, draft: &mut Draft) {
    let Some((least, most)) = bounds(workload) else { return };
    let (spec, is_keda) = (&workload.scaler["spec"], workload.scaler["kind"] == "ScaledObject");
    let (mut ignored, own) = (Vec::new(), draft.table("consumer", consumer));
    if own.get("autoscale.kind").is_some() {
        ignored.push("Spring's max-concurrency, beside the autoscaler".into());
    }
    own.remove("autoscale.");
    let from = own.get("from").and_then(|from| from.as_str()).map(String::from);
    let (backlog, cpu) =
        if is_keda { triggers(workload, from.as_deref(), importer, &mut ignored) } else { metrics(spec, &mut ignored) };
    let follows_cpu = cpu.filter(|_| backlog.is_none());
    let lowest = if follows_cpu.is_some() { least.0.max(1.0) } else { least.0 };
    let instances = |pods: f64| (pods as i64).saturating_mul(each);
    let remark = if each == 1 { String::new() } else { format!("in instances, of which a pod has {each}") };
    own.set("autoscale.min", instances(lowest)).placeholder(least.1).because(&remark);
    own.set("autoscale.max", instances(most.0.max(lowest))).placeholder(most.1).because(&remark);
    if let Some(percent) = follows_cpu {
        own.set("autoscale.metric", "cpu")
            .set("autoscale.target", format!("{}%", percent.clamp(1.0, 100.0)))
            .placeholder(percent > 100.0);
        own.because("of the pod's CPU request; here it is the share of time in `processing`");
    } else {
        ignored.extend(cpu.map(|_| "the CPU target".into()));
        let trigger = backlog.unwrap_or_else(|| Trigger { target: (10.0, true), ..Trigger::default() });
        let target = trigger.target.0 / each as f64;
        let target = if target.fract() == 0.0 { toml_edit::Value::from(target as i64) } else { target.into() };
        own.extend(&trigger.settings)
            .set("autoscale.target", target)
            .placeholder(trigger.target.1)
            .because("messages for each instance");
        if lowest == 0.0 {
            for (ours, theirs, default) in
                [("autoscale.polling", "pollingInterval", 30.0), ("autoscale.cooldown", "cooldownPeriod", 300.0)]
            {
                let (value, is_unknown) = number_or(&spec[theirs], default);
                own.set(ours, seconds(value)).placeholder(is_unknown).because(theirs);
            }
            if trigger.activation != (0.0, false) {
                own.set("autoscale.activation", trigger.activation.0).placeholder(trigger.activation.1);
            }
        }
        ignored.extend(trigger.ignored);
    }
    let behavior =
        if is_keda { &spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"] } else { &spec["behavior"] };
    if !behavior.is_null() {
        policies(behavior, each, own, &mut ignored);
    }
    let unmodelled = [("idleReplicaCount", spec), ("fallback", spec), ("scalingModifiers", &spec["advanced"])];
    ignored.extend(unmodelled.iter().filter(|(key, table)| !table[key].is_null()).map(|(key, _)| format!("`{key}`")));
    let mut annotations = workload.scaler["metadata"]["annotations"].as_object().into_iter().flatten();
    ignored
        .extend(annotations.find(|(key, _)| key.starts_with("autoscaling.keda.sh/paused")).map(|_| "the pause".into()));
    ignored.into_iter().for_each(|what| draft.ignore(format!("{what}, of the autoscaler of `{}`", workload.name)));
}

/// The trigger on the backlog, and the target for CPU in percent.
fn triggers(
    workload: &Workload,
    from: Option<&str>,
    importer: &Importer,
    ignored: &mut Vec<String>,
) -> (Option<Trigger>, Option<f64>) {
    let (mut backlog, mut cpu) = (None, None);
    for trigger in workload.triggers() {
        let is_average = ["metricType", "type"]
            .iter()
            .all(|key| trigger[key] != "AverageValue" && trigger["metadata"][key] != "AverageValue");
        let read = (importer.trigger)(trigger);
        let is_understood = !read.is_empty();
        match read.into_iter().find(|own| own.source.is_none() || own.source.as_deref() == from) {
            None if is_understood => {}
            Some(mut own) if backlog.is_none() => {
                if trigger["metricType"] == "Value" {
                    own.target.1 = true;
                    ignored.push("that the target is for all pods together".into());
                }
                backlog = Some(own);
            }
            None if trigger["type"] == "cpu" && is_average => cpu = number(&trigger["metadata"]["value"]),
            _ => ignored.push(format!("a trigger of the type `{}`", text(&trigger["type"]))),
        }
    }
    (backlog, cpu)
}

/// The same from an HPA of any version.
fn metrics(spec: &Value, ignored: &mut Vec<String>) -> (Option<Trigger>, Option<f64>) {
    let metrics = items(&spec["metrics"]);
    let (mut backlog, mut cpu) =
        (None, metrics.is_empty().then(|| number(&spec["targetCPUUtilizationPercentage"]).unwrap_or(80.0)));
    for metric in metrics {
        let kinds = ["resource", "containerResource", "external", "object", "pods"];
        let body = kinds.iter().map(|kind| &metric[kind]).find(|body| !body.is_null()).unwrap_or(metric);
        let name = [&body["name"], &body["metric"]["name"], &body["metricName"]].map(text).concat();
        let target = |new: &str, old: &str| number(&body["target"][new]).or(number(&body[old]));
        let is_backlog =
            metric["pods"].is_null() && BACKLOG_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        match (target("averageUtilization", "targetAverageUtilization"), target("averageValue", "targetAverageValue")) {
            (Some(percent), _) if name == "cpu" => cpu = Some(percent),
            (_, Some(messages)) if is_backlog && backlog.is_none() => {
                let mut settings = DraftTable::default();
                settings
                    .set("autoscale.metric", "depth")
                    .placeholder(true)
                    .because(format!("a guess at what `{name}` counts"));
                backlog = Some(Trigger { target: (messages, false), settings, ..Trigger::default() });
            }
            _ => ignored.push(format!("the target for the metric `{name}`")),
        }
    }
    (backlog, cpu)
}

fn policies(behavior: &Value, each: i64, table: &mut DraftTable, ignored: &mut Vec<String>) {
    let (up, down) = (&behavior["scaleUp"], &behavior["scaleDown"]);
    let (window, is_unknown) = number_or(&down["stabilizationWindowSeconds"], 300.0);
    table
        .set("autoscale.scale_down_after", seconds(window))
        .placeholder(is_unknown)
        .because("stabilizationWindowSeconds");
    let policies = items(&up["policies"]);
    let periods = Vec::from_iter(policies.iter().filter_map(|policy| number(&policy["periodSeconds"])));
    if let Some(period) = periods.iter().copied().reduce(f64::min) {
        let value = |kind: &str| {
            policies.iter().find(|policy| policy["type"] == kind).and_then(|policy| number(&policy["value"]))
        };
        table.set("autoscale.scale_up.percent", value("Percent").unwrap_or(0.0) as i64);
        table.set("autoscale.scale_up.pods", (value("Pods").unwrap_or(0.0) as i64).saturating_mul(each));
        table.set("autoscale.scale_up.period", seconds(period));
    }
    let left_out = [
        ("the longer period in `scaleUp`", periods.iter().any(|period| *period != periods[0])),
        (
            "`scaleUp.stabilizationWindowSeconds`",
            number(&up["stabilizationWindowSeconds"]).is_some_and(|window| window > 0.0),
        ),
        ("`scaleDown.policies`", !down["policies"].is_null()),
        ("`selectPolicy`", [up, down].iter().any(|way| !matches!(text(&way["selectPolicy"]), "" | "Max"))),
    ];
    ignored.extend(left_out.iter().filter(|it| it.1).map(|it| it.0.to_string()));
}
