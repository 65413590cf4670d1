//! The input bindings of Spring Cloud Stream, whose settings replace those of Boot's listeners.

use std::time::Duration;

use indexmap::IndexSet;

use super::types::{COUNT, NUMBER, PropertyType, TEXT, TIME, attempts};
use super::{Found, Properties};
use crate::base::problem::Problem;
use crate::brokers::import::draft::{DraftTable, duration};

pub const PREFIX: &str = "spring.cloud.stream.";

pub struct Binding {
    pub name: String,
    pub destination: String,
    pub group: Option<String>,
}

pub fn inputs(properties: &mut Properties) -> Result<Vec<Binding>, Problem> {
    let prefix = format!("{PREFIX}bindings.");
    let name = |(key, _): (&str, bool)| Some(key.strip_prefix(&prefix)?.split('.').next()?.to_string());
    let mut bindings = Vec::new();
    for name in IndexSet::<_>::from_iter(properties.under(&prefix).filter_map(name)) {
        let is_input = name.contains("-in-")
            || name.to_lowercase().contains("input")
            || properties.under(&format!("{prefix}{name}.consumer")).next().is_some();
        if is_input || properties.has(&format!("{prefix}{name}.group")) && !name.to_lowercase().contains("out") {
            let destination = properties.take(&format!("{prefix}{name}.destination"), TEXT)?.value;
            let group = properties.take(&format!("{prefix}{name}.group"), TEXT)?.value;
            bindings.push(Binding { destination: destination.unwrap_or_else(|| name.clone()), group, name });
        }
    }
    Ok(bindings)
}

impl Binding {
    /// A consumer property of this binding, or the default for all. `binder` is empty, or a binder's name and a dot.
    pub fn take<T>(
        &self,
        properties: &mut Properties,
        binder: &str,
        key: &str,
        kind: PropertyType<T>,
    ) -> Result<Found<T>, Problem> {
        let places = [format!("bindings.{}", self.name), "default".into()];
        properties.take_first(&places.map(|place| format!("{PREFIX}{binder}{place}.consumer.{key}")), kind)
    }

    /// The settings that all binders share.
    pub fn consumer(&self, properties: &mut Properties) -> Result<DraftTable, Problem> {
        let mut table = DraftTable::default();
        let concurrency = self.take(properties, "", "concurrency", COUNT)?;
        table.set_found("instances", concurrency.value.unwrap_or(1), &concurrency);
        let tries = self.take(properties, "", "max-attempts", COUNT)?;
        if tries.value.is_none_or(|tries| tries > 1) {
            table.set_found("retry.attempts", attempts(tries.value.unwrap_or(3)), &tries).set("retry.via", "sleep");
            for (ours, theirs, seconds) in
                [("retry.base", "back-off-initial-interval", 1), ("retry.cap", "back-off-max-interval", 10)]
            {
                let wait = self.take(properties, "", theirs, TIME)?;
                table.set_found(ours, duration(wait.value.unwrap_or(Duration::from_secs(seconds))), &wait);
            }
            let multiplier = self.take(properties, "", "back-off-multiplier", NUMBER)?;
            table.set_found("retry.multiplier", multiplier.value.unwrap_or(2.0).max(1.0), &multiplier);
        }
        Ok(table)
    }
}
