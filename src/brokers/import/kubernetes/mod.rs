//! Reads Kubernetes manifests, and gives each consumer the pods and the autoscaler of its workload.

mod autoscaler;
mod pods;

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

pub use self::autoscaler::Trigger;
use super::Importer;
use super::draft::Draft;
use super::spring::{Properties, yaml_documents};
use crate::base::problem::{Problem, Source};

/// A Deployment or a StatefulSet, and what scales it. Either may be null.
#[derive(Default)]
pub struct Workload {
    pub name: String,
    pods: Value,
    scaler: Value,
}

pub fn is_manifest(source: &Source) -> bool {
    static API_VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m)^ {0,8}apiVersion *:|"apiVersion"\s*:"#).unwrap());
    API_VERSION.is_match(&source.text) && source.text.contains("kind")
}

pub fn read(manifests: &[Arc<Source>], draft: &mut Draft) -> Result<Vec<Workload>, Problem> {
    let mut workloads = Vec::<Workload>::new();
    for source in manifests {
        let is_template = |line: &str| line.contains("{{") && (line.contains(".Values") || line.contains("{{-"));
        if source.text.lines().any(is_template) {
            let problem = Problem::new(format!("{} is a Helm template, whose values are not filled in", source.name));
            return Err(problem.help("import the output of `helm template` or of `kubectl get -o yaml`"));
        }
        let documents = yaml_documents(source)?;
        for object in
            documents.iter().flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice))
        {
            let (kind, own) = (text(&object["kind"]), text(&object["metadata"]["name"]));
            let target = &object["spec"]["scaleTargetRef"];
            let name = match kind {
                "Deployment" | "StatefulSet" => own,
                "ScaledObject" | "HorizontalPodAutoscaler" => {
                    target["name"].as_str().unwrap_or(text(&target["deploymentName"]))
                }
                "" => continue,
                _ => {
                    draft.ignore(format!("the {kind} `{own}`"));
                    continue;
                }
            };
            if workloads.iter().all(|workload| workload.name != name) {
                workloads.push(Workload { name: name.into(), ..Workload::default() });
            }
            let workload = workloads.iter_mut().find(|workload| workload.name == name).expect("it has been added");
            let slot = if target.is_null() { &mut workload.pods } else { &mut workload.scaler };
            // KEDA makes an HPA of its own, which says less than its ScaledObject.
            let mut spare = object.clone();
            if slot.is_null() || kind == "ScaledObject" {
                std::mem::swap(slot, &mut spare);
            }
            if !spare.is_null() {
                draft.ignore(format!(
                    "the {} `{}`: `{name}` has one already",
                    text(&spare["kind"]),
                    text(&spare["metadata"]["name"])
                ));
            }
        }
    }
    Ok(workloads)
}

impl Workload {
    pub fn triggers(&self) -> &[Value] {
        items(&self.scaler["spec"]["triggers"])
    }

    /// The variables of its containers. One that comes from a Secret or a ConfigMap has no known value.
    pub fn environment(&self) -> Properties {
        let containers = items(&self.pods["spec"]["template"]["spec"]["containers"]);
        let variable = |variable: &Value| {
            let value = match &variable["value"] {
                Value::Null => "${}".into(),
                value => value.as_str().map_or_else(|| value.to_string(), String::from),
            };
            (text(&variable["name"]).to_string(), value)
        };
        Properties::new(
            &format!("the environment of `{}`", self.name),
            containers.iter().flat_map(|it| items(&it["env"])).map(variable),
        )
    }
}

pub fn apply(workloads: &[Workload], importer: &Importer, draft: &mut Draft) {
    let mut free = Vec::from_iter(draft.names("consumer").map(String::from));
    for workload in workloads {
        let followed = Vec::from_iter(workload.triggers().iter().filter_map(importer.trigger));
        let is_its = |name: &mut String| {
            let from = draft.table("consumer", name).get("from").and_then(|from| from.as_str());
            match &followed[..] {
                [] => workloads.len() == 1 || *name == workload.name || from == Some(&workload.name),
                triggers => {
                    triggers.iter().any(|trigger| trigger.source.is_none() || trigger.source.as_deref() == from)
                }
            }
        };
        let consumers = Vec::from_iter(free.extract_if(.., is_its));
        if consumers.is_empty() {
            draft.ignore(format!(
                "the workload `{}`: neither its name nor a KEDA trigger ties it to a free consumer",
                workload.name
            ));
        }
        for consumer in &consumers {
            let each = pods::apply(workload, consumer, draft);
            autoscaler::apply(workload, consumer, each, importer, draft);
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A number from 0 up, which may be in quotes, and may end in `m` for thousandths or `k` for thousands.
pub fn number(value: &Value) -> Option<f64> {
    let quantity = |text: &str| text.trim().replace('m', "e-3").replace('k', "e3").replace('M', "e6").parse().ok();
    value.as_f64().or_else(|| quantity(value.as_str()?)).filter(|number| (0.0..1e12).contains(number))
}

/// The number, or else the default. Says also whether that stands in for a value that cannot be read, such as `${MAX}`.
pub fn number_or(value: &Value, default: f64) -> (f64, bool) {
    number(value).map_or((default, !value.is_null()), |number| (number, false))
}

fn seconds(seconds: f64) -> toml_edit::Value {
    super::draft::duration(std::time::Duration::from_secs_f64(seconds))
}
