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

    /// The container that has Spring's settings or the workload's name, or else the first.
    fn application(&self) -> &Value {
        let containers = items(&self.pods["spec"]["template"]["spec"]["containers"]);
        let has_settings = |container: &&Value| {
            items(&container["env"]).iter().any(|variable| text(&variable["name"]).starts_with("SPRING_"))
        };
        let by_name = || containers.iter().find(|container| container["name"] == *self.name);
        containers.iter().find(has_settings).or_else(by_name).or(containers.first()).unwrap_or(&Value::Null)
    }

    /// The application's variables, overridden by `-DKEY=VALUE` and then by `--KEY=VALUE`, as in Spring Boot.
    /// A variable from a Secret or a ConfigMap has no known value.
    pub fn environment(&self) -> Properties {
        let container = self.application();
        let variable = |variable: &Value| {
            let value = match &variable["value"] {
                Value::Null => "${}".into(),
                value => value.as_str().map_or_else(|| value.to_string(), String::from),
            };
            (text(&variable["name"]).to_string(), value)
        };
        let variables = Vec::from_iter(items(&container["env"]).iter().map(variable));
        let for_java = variables.iter().filter(|(name, _)| name.contains("JAVA")).map(|(_, value)| value.as_str());
        let arguments = ["command", "args"].iter().flat_map(|key| items(&container[key])).map(text);
        let words = Vec::from_iter(for_java.chain(arguments).flat_map(str::split_whitespace));
        let options = ["-D", "--"].iter().flat_map(|prefix| {
            let pairs = words.iter().filter_map(move |word| word.strip_prefix(prefix)?.split_once('='));
            pairs.map(|(key, value)| (key.to_string(), value.replace("$(", "${").replace(')', "}")))
        });
        Properties::new(&format!("the environment of `{}`", self.name), variables.iter().cloned().chain(options))
    }
}

pub fn apply(workloads: &[Workload], importer: &Importer, draft: &mut Draft) {
    let names = Vec::from_iter(draft.names("consumer").map(String::from));
    let source = |name: &String| draft.table("consumer", name).get("from")?.as_str().map(String::from);
    let all = Vec::from_iter(names.iter().cloned().zip(names.iter().map(source)));
    let mut free = all.clone();
    for workload in workloads {
        let followed = Vec::from_iter(workload.triggers().iter().flat_map(importer.trigger));
        let is_its = |(name, from): &mut (String, Option<String>)| {
            // Where several groups read one topic, each consumer is named after its group.
            let is_shared = all.iter().filter(|other| other.1 == *from).count() > 1;
            let is_of = |group: &String| *name == *group || from.iter().any(|from| *name == format!("{group}-{from}"));
            match &followed[..] {
                [] => workloads.len() == 1 || *name == workload.name || from.as_ref() == Some(&workload.name),
                triggers => triggers.iter().any(|trigger| {
                    (trigger.source.is_none() || trigger.source == *from)
                        && (!is_shared || trigger.group.as_ref().is_none_or(is_of))
                }),
            }
        };
        let consumers = Vec::from_iter(free.extract_if(.., is_its));
        if consumers.is_empty() {
            draft.ignore(format!(
                "the workload `{}`: neither its name nor a KEDA trigger ties it to a free consumer",
                workload.name
            ));
        }
        for (consumer, _) in &consumers {
            let each = pods::apply(workload, consumer, draft);
            autoscaler::apply(workload, consumer, each, importer, draft);
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// KEDA writes its flags as text.
pub fn is_on(value: &Value) -> bool {
    *value == "true" || *value == true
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
