//! Reads the output of `kafka-topics --describe`.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;

use crate::base::problem::{Problem, Source};
use crate::brokers::import::draft::{Draft, duration};

static SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)Topic:\s*([\w.-]+)\s.*PartitionCount:\s*([0-9]{1,9})\W+ReplicationFactor:\s*([0-9]{1,9})\b(.*)")
        .unwrap()
});
static REPLICAS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\bReplicas:\s*([0-9,]+)").unwrap());
static CONFIG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([a-z.]+)=([\w.-]+)").unwrap());
/// The topics that Spring's error handling makes.
static SIDE_TOPIC: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)[._-](dlt|dlq|retry(-[0-9]+)?)$").unwrap());

pub fn is_description(source: &Source) -> bool {
    source.text.to_lowercase().contains("partitioncount")
}

/// Returns the topics that seem to hold work.
pub fn add(exports: &[Arc<Source>], draft: &mut Draft) -> Result<Vec<String>, Problem> {
    let (mut nodes, mut replicas_max, mut work) = (BTreeSet::new(), 0, Vec::new());
    for export in exports {
        if !SUMMARY.is_match(&export.text) {
            return Err(Problem::new(format!("{} is not the output of `kafka-topics --describe`", export.name)).help(
                "import the files of one broker at a time; files of settings end in .yml, .yaml or .properties",
            ));
        }
        nodes.extend(REPLICAS.captures_iter(&export.text).flat_map(|found| found.extract::<1>().1[0].split(',')));
        for (index, line) in
            export.text.lines().enumerate().filter(|(_, line)| line.to_lowercase().contains("partitioncount"))
        {
            let cut_off = || {
                Problem::new(format!(
                    "{}, line {}: expected Topic, PartitionCount and ReplicationFactor",
                    export.name,
                    index + 1
                ))
            };
            let [name, partitions, replicas, configs] = SUMMARY.captures(line).ok_or_else(cut_off)?.extract().1;
            if name.starts_with('_') || SIDE_TOPIC.is_match(name) || draft.has("topic", name) {
                draft.ignore(format!(
                    "the topic `{name}`: it is internal, is for retries or dead letters, or is listed twice"
                ));
                continue;
            }
            let [partitions, replicas] = [partitions, replicas].map(|digits| digits.parse::<i64>().unwrap_or(1));
            replicas_max = replicas.max(replicas_max);
            draft.table("topic", name).set("partitions", partitions).set("replicas", replicas);
            CONFIG.captures_iter(configs).for_each(|config| configure(name, &config[1], &config[2], replicas, draft));
            work.push(name.to_string());
        }
    }
    if replicas_max > 0 {
        let remark = "those that hold a replica; the cluster may have more";
        draft.broker().set("nodes", replicas_max.max(nodes.len() as i64)).because(remark).placeholder(nodes.is_empty());
    }
    Ok(work)
}

fn configure(topic: &str, key: &str, value: &str, replicas: i64, draft: &mut Draft) {
    let table = draft.table("topic", topic);
    match (key, value.parse::<i64>()) {
        ("min.insync.replicas", Ok(least)) if least <= replicas => drop(table.set("min_insync_replicas", least)),
        ("retention.ms", Ok(millis)) => {
            table.set("retention", duration(Duration::from_millis(millis.cast_unsigned())));
        }
        ("cleanup.policy", _) if value == "delete" => {}
        _ => draft.ignore(format!("`{key}` of the topic `{topic}`")),
    }
}
