//! The `[uncertain]` table: settings whose true value lies somewhere in a range.

use super::file::resolve;
use super::keys::top;
use super::range::{self, Range, Setting};
use super::tree::{Node, Value};
use super::{Override, ScenarioFile, values};
use crate::base::path::Path;
use crate::base::problem::Problem;

const INPUTS_MAX: usize = 50;
const EXAMPLE: &str = "write \"consumer.NAME.processing\" = \"30%\" or \"producer.NAME.rate\" = \"80/s..150/s\"";

#[derive(Clone, Debug)]
pub struct UncertainInput {
    /// Has its path, and the line to blame.
    pub option: Override,
    spread: Spread,
}

#[derive(Clone, Debug)]
enum Spread {
    Between(Range),
    /// Up to this share below or above the stated value.
    Around {
        stated: Node,
        share: f64,
        is_whole: bool,
    },
}

impl UncertainInput {
    /// Its value at a `position` from 0 to 1. A table, such as a distribution, reads as its change: `+12%`.
    pub fn setting(&self, position: f64) -> Setting {
        self.value(position).1
    }

    pub fn at(&self, position: f64) -> Override {
        self.option.with(&self.value(position).0)
    }

    fn value(&self, position: f64) -> (String, Setting) {
        let (stated, factor, is_whole) = match &self.spread {
            Spread::Between(range) => return (range.evenly(position).text, range.evenly(position)),
            Spread::Around { stated, share, is_whole } => (stated, 1.0 + share * (2.0 * position - 1.0), *is_whole),
        };
        let change = || Setting { text: format!("{:+.0}%", 100.0 * (factor - 1.0)), number: f64::NAN };
        match range::scaled(stated, factor, is_whole) {
            Some(setting) => (setting.text.clone(), setting),
            None => (scaled_table(stated, factor).to_string(), change()),
        }
    }
}

/// A recording gets a `scale`, and a distribution has each of its times scaled.
fn scaled_table(node: &Node, factor: f64) -> Node {
    let mut node = node.clone();
    let (is_recorded, scaled) =
        (node.get("trace").or(node.get("samples")).is_some(), range::scaled(&node, factor, false));
    match &mut node.value {
        Value::Table(entries) if is_recorded => {
            let scale = entries.get("scale").and_then(|scale| values::number(scale).ok()).unwrap_or(1.0);
            entries.insert("scale".into(), Node::new(Value::Float(scale * factor), &node.origin));
        }
        Value::Table(entries) => entries.values_mut().for_each(|part| *part = scaled_table(part, factor)),
        Value::List(items) => items.iter_mut().for_each(|part| *part = scaled_table(part, factor)),
        value => scaled.into_iter().for_each(|setting| *value = Value::Text(setting.text)),
    }
    node
}

impl ScenarioFile {
    /// The uncertain inputs of a variant, each checked at both ends of its range.
    pub fn uncertain_inputs(&self, variant: &str, overrides: &[Override]) -> Result<Vec<UncertainInput>, Problem> {
        let root = self.edited(variant, overrides)?;
        let Some(table) = root.get(top::UNCERTAIN.name) else { return Ok(Vec::new()) };
        table.entries().ok_or_else(|| table.problem("`uncertain` must be a table").help(EXAMPLE))?;
        let scenario = self.scenario(variant, overrides)?;
        // A later line replaces an earlier one, so that one name can differ from the rest of a `*`.
        let mut inputs = indexmap::IndexMap::new();
        for (parts, node) in table.settings(&Path::default()).into_iter().filter(|entry| !entry.0.0.is_empty()) {
            let pattern = Path::parse(&parts.0.join(".")).map_err(|message| node.key_origin.problem(message))?;
            let mut matched = false;
            for path in matches(&root, &pattern) {
                let path = resolve(
                    &root,
                    &self.key_names,
                    &if path == pattern { parts.0.join(".") } else { path.to_string() },
                    &node.key_origin,
                )?
                .0;
                let default = scenario.defaults.iter().find(|default| default.0 == path);
                let default = default
                    .map(|it| Node::parse_value(&it.1, super::tree::Position::Settings, &node.origin))
                    .transpose()?;
                if let Some(input) = read(&path, node, root.at(&path.0).cloned().or(default))? {
                    matched = true;
                    inputs.insert(path, input);
                }
            }
            if !matched {
                let problem =
                    node.key_origin.problem(format!("`{}` names no setting with a value above 0", pattern.unquoted()));
                return Err(problem.help("check the path, or give a range such as \"0..5ms\" in place of the share"));
            }
            if inputs.len() > INPUTS_MAX {
                return Err(node.key_origin.problem(format!("the limit is {INPUTS_MAX} uncertain inputs")));
            }
        }
        let check =
            |input: &UncertainInput, position| self.scenario(variant, &[overrides, &[input.at(position)]].concat());
        for input in inputs.values_mut() {
            // The text `4` does not say whether the setting can also be 4.3.
            let refuses_fractions = check(input, 0.5123).is_err();
            if let Spread::Around { is_whole, .. } = &mut input.spread {
                *is_whole = refuses_fractions;
            }
            check(input, 0.0).and_then(|_| check(input, 1.0))?;
        }
        Ok(inputs.into_values().collect())
    }
}

/// `None` for a share of a setting that has no value to take it of.
fn read(path: &Path, node: &Node, stated: Option<Node>) -> Result<Option<UncertainInput>, Problem> {
    let text = values::text(node).map_err(|problem| problem.help(EXAMPLE))?;
    if ["seed", "runs", "expect", "uncertain"].contains(&path.0[0].as_str()) {
        return Err(node.key_origin.problem(format!("`{path}` is no input of the system, so it cannot be uncertain")));
    }
    let option = Override { path: path.to_string(), value: text.clone(), origin: node.origin.clone() };
    if text.contains("..") && stated.as_ref().is_some_and(|stated| stated.entries().is_some()) {
        let problem = node.problem(format!("`{path}` is a table, and a range would replace it with one number"));
        return Err(problem.help("give a share such as \"30%\", which scales all of it"));
    } else if text.contains("..") {
        return Ok(Some(UncertainInput { spread: Spread::Between(Range::parse(&option)?), option }));
    }
    let share =
        values::share(&Node::new(Value::Text(text.trim_start_matches(['±', '+', '-', '/', ' ']).into()), &node.origin));
    let share =
        share.ok().filter(|&share| share > 0.0 && !text.replace("+/-", "").replace("+-", "").starts_with(['+', '-']));
    let share =
        share.ok_or_else(|| node.problem("expected a share above 0% and up to 100%, or a range").help(EXAMPLE))?;
    let stated = stated.filter(|stated| scaled_table(stated, 0.5).to_string() != stated.to_string());
    Ok(stated.map(|stated| UncertainInput { option, spread: Spread::Around { stated, share, is_whole: false } }))
}

/// The paths that a pattern stands for. A `*` is each name in the table above it.
fn matches(root: &Node, pattern: &Path) -> Vec<Path> {
    let children = |path: Path, part: &String| match (part == "*", root.at(&path.0).map(|node| &node.value)) {
        (false, _)
            if root.at(&path.child(part).0).is_none() && root.at(&path.child(&part.to_lowercase()).0).is_some() =>
        {
            vec![path.child(&part.to_lowercase())]
        }
        (false, _) => vec![path.child(part)],
        (true, Some(Value::Table(entries))) => entries.keys().map(|name| path.child(name)).collect(),
        (true, Some(Value::List(items))) => (0..items.len()).map(|index| path.child(&index.to_string())).collect(),
        (true, _) => Vec::new(),
    };
    match pattern.0.iter().any(|part| part == "*") {
        true => pattern.0.iter().fold(vec![Path::default()], |paths, part| {
            paths.into_iter().flat_map(|path| children(path, part)).collect()
        }),
        false => vec![pattern.clone()],
    }
}
