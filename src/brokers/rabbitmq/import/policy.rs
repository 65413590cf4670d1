//! Which of a resource's arguments, its policy and its operator policy decides each setting.

use std::collections::BTreeMap;

use fancy_regex::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::definitions::{Definitions, Policy, Resource, whole};
use crate::base::problem::Problem;
use crate::brokers::import::draft::Draft;

/// For one name. A pattern that tries every stretch of the longest name needs two thirds of this.
const BACKTRACKS_MAX: usize = 50_000;
const LOWEST_WINS: &[&str] = &["max-length", "max-length-bytes", "message-ttl", "expires", "delivery-limit"];
/// A policy with a key that starts like one of these passes over such a queue altogether.
const NOT_FOR_CLASSIC: &[&str] = &["delivery-limit", "dead-letter-strategy", "max-in-memory-", "target-group-size"];
const NOT_FOR_OLD_CLASSIC: &[&str] = &["queue-leader-locator"];
const NOT_FOR_QUORUM: &[&str] = &["max-priority", "queue-mode", "ha-", "queue-master-locator"];
const FOR_STREAMS: &[&str] = &["max-age", "stream-", "initial-cluster-size"];
const ARGUMENTS_ONLY: &[&str] = &["max-priority", "single-active-consumer"];

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Exchange,
    Classic,
    Quorum,
}

pub struct Decided {
    pub value: Value,
    /// The policy that gave the value, or nothing for an argument.
    pub by: String,
}

/// By the names that policies use, which have no `x-`.
pub type ResolvedSettings = BTreeMap<String, Decided>;

/// Ordinary and then operator policies, each with the highest priority first.
pub struct Policies {
    ranked: [(&'static str, Vec<(Policy, Regex)>); 2],
    is_3_13: bool,
}

impl Policies {
    pub fn new(definitions: &Definitions) -> Result<Self, Problem> {
        let operators = definitions.parameters.iter().filter(|parameter| parameter.component == "operator_policy");
        let operators = operators.map(|parameter| match Policy::deserialize(&parameter.value) {
            Ok(mut policy) => {
                policy.name.clone_from(&parameter.name);
                Ok(policy)
            }
            Err(_) => Err(Problem::new(format!("the operator policy `{}` is malformed", parameter.name))
                .help("its value needs a `pattern`, a `definition` and a whole number as `priority`")),
        });
        let operators = ranked(operators.collect::<Result<_, _>>()?)?;
        let is_3_13 = definitions.version().is_some_and(|version| version.0 < 4);
        Ok(Self {
            ranked: [("policy", ranked(definitions.policies.clone())?), ("operator policy", operators)],
            is_3_13,
        })
    }

    pub fn resolve(
        &self,
        resource: &Resource,
        subject: Subject,
        draft: &mut Draft,
    ) -> Result<ResolvedSettings, Problem> {
        let mut settings = ResolvedSettings::new();
        for (label, policies) in &self.ranked {
            let Some(policy) = choose(label, policies, &resource.name, (subject, self.is_3_13), draft)? else {
                continue;
            };
            let by = format!("{label} `{}`", policy.name);
            for (key, value) in &policy.definition {
                if ARGUMENTS_ONLY.contains(&key.as_str()) {
                    draft.ignore(format!("`{key}` in the {by}: the broker takes it only as an argument"));
                } else {
                    offer(&mut settings, key, Decided { value: value.clone(), by: by.clone() }, true);
                }
            }
        }
        for (name, value) in &resource.arguments {
            // The broker knows one argument without the prefix, and that one only without it.
            match name.strip_prefix("x-").xor((name == "alternate-exchange").then_some(name)) {
                Some(key) if name != "x-alternate-exchange" => {
                    let wins = key != "overflow" || subject != Subject::Quorum;
                    offer(&mut settings, key, Decided { value: value.clone(), by: String::new() }, wins);
                }
                _ => draft.ignore(format!("the argument `{name}` of `{}`, as the broker does", resource.name)),
            }
        }
        Ok(settings)
    }
}

fn ranked(mut policies: Vec<Policy>) -> Result<Vec<(Policy, Regex)>, Problem> {
    policies.sort_by(|a, b| b.priority.cmp(&a.priority).then_with(|| a.name.cmp(&b.name)));
    let compiled = |policy: Policy| {
        let pattern =
            RegexBuilder::new(&super::pattern::from_pcre(&policy.pattern)).backtrack_limit(BACKTRACKS_MAX).build();
        let pattern = pattern.map_err(|error| bad_pattern(&policy, &error))?;
        Ok((policy, pattern))
    };
    policies.into_iter().map(compiled).collect()
}

fn bad_pattern(policy: &Policy, error: &fancy_regex::Error) -> Problem {
    Problem::new(format!("cannot use the pattern of the policy `{}`: {error}", policy.name))
}

fn choose<'a>(
    label: &str,
    policies: &'a [(Policy, Regex)],
    name: &str,
    (subject, is_3_13): (Subject, bool),
    draft: &mut Draft,
) -> Result<Option<&'a Policy>, Problem> {
    let (scopes, barred): (&[&str], _) = match subject {
        Subject::Exchange => (&["all", "exchanges"], Vec::new()),
        Subject::Classic => (
            &["all", "queues", "classic_queues"],
            [NOT_FOR_CLASSIC, FOR_STREAMS, if is_3_13 { NOT_FOR_OLD_CLASSIC } else { &[] }].concat(),
        ),
        Subject::Quorum => (&["all", "queues", "quorum_queues"], [NOT_FOR_QUORUM, FOR_STREAMS].concat()),
    };
    let mut chosen: Option<&Policy> = None;
    for (policy, pattern) in policies {
        if chosen.is_some_and(|chosen| chosen.priority > policy.priority)
            || !scopes.contains(&policy.apply_to.as_deref().unwrap_or("all"))
            || !pattern.is_match(name).map_err(|error| bad_pattern(policy, &error))?
        {
            continue;
        }
        let passed_over = format!("the {label} `{}` for `{name}`", policy.name);
        match (policy.definition.keys().find(|key| barred.iter().any(|start| key.starts_with(start))), chosen) {
            (Some(key), _) => draft.ignore(format!("{passed_over}, as the broker does: this type has no `{key}`")),
            (None, Some(rival)) => {
                draft.ignore(format!("{passed_over}: it ties with `{}`, and the broker may pick either", rival.name));
            }
            (None, None) => chosen = Some(policy),
        }
    }
    Ok(chosen)
}

/// A limit replaces a higher one, and anything else replaces the present value if it `wins`.
fn offer(settings: &mut ResolvedSettings, key: &str, offered: Decided, wins: bool) {
    // A delivery limit of -1 yields to any real one.
    let size = |decided: &Decided| whole(&decided.value).map(i64::cast_unsigned);
    let replaces = |held| if LOWEST_WINS.contains(&key) { size(&offered) <= size(held) } else { wins };
    if settings.get(key).is_none_or(replaces) {
        settings.insert(key.into(), offered);
    }
}
