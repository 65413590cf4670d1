//! A scenario file, and the variants and overrides that make scenarios out of it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::data::{DataFiles, Reach};
use super::keys::{top, variant};
use super::tree::{DEPTH_MAX, Node, Position};
use super::{Dialects, Place, Scenario, read, values};
use crate::base::path::Path;
use crate::base::problem::{Origin, Problem, Source};

/// The variant that is the file as written.
pub const BASE: &str = "base";
/// Stands for the value of a setting that a variant removes.
pub const UNSET: &str = "(unset)";

pub(super) type KeyNames = BTreeSet<&'static str>;

#[derive(Clone, Debug)]
pub struct ScenarioFile {
    pub(super) root: Node,
    pub(super) data: Arc<DataFiles>,
    pub(super) dialects: Dialects,
    /// The names of all keys, to tell them from the names that the user chose.
    pub(super) key_names: Arc<KeyNames>,
    /// The file's name without its folder or extension.
    pub stem: String,
}

/// One `PATH=VALUE` from the command line.
#[derive(Clone, Debug)]
pub struct Override {
    pub path: String,
    pub value: String,
    pub origin: Origin,
}

impl Override {
    /// The same setting with another value.
    pub fn with(&self, value: &str) -> Self {
        Self { value: value.into(), ..self.clone() }
    }

    /// `flag` names the option in messages.
    pub fn parse(flag: &str, text: &str) -> Result<Self, Problem> {
        let origin = Origin::whole(&Source::new(flag, text));
        // A quoted name may itself hold an equals sign.
        let mut splits = text.match_indices('=').map(|(at, _)| (&text[..at], &text[at + 1..]));
        match splits.find(|(path, _)| Path::parse(path).is_ok()) {
            Some((path, value)) => Ok(Self { path: path.trim().into(), value: value.trim().into(), origin }),
            None => {
                Err(origin.problem("expected PATH=VALUE").help(format!("as in {flag} consumer.workers.instances=8")))
            }
        }
    }
}

/// What it takes to read a scenario file again, as it was.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct StoredFile {
    name: String,
    pub text: String,
    directory: PathBuf,
    stem: String,
}

impl ScenarioFile {
    pub fn stored(&self) -> StoredFile {
        let (source, directory) = (&self.root.origin.source, std::path::Path::new(".").join(self.directory()));
        let directory = std::path::absolute(&directory).unwrap_or(directory);
        StoredFile { name: source.name.clone(), text: source.text.clone(), directory, stem: self.stem.clone() }
    }

    /// Of the data files that its scenarios have read so far.
    pub fn data_digests(&self) -> std::collections::BTreeMap<String, u64> {
        self.data.digests()
    }

    pub fn restore_in(dialects: Dialects, stored: &StoredFile) -> Result<Self, Problem> {
        Self::from_source(dialects, &Source::new(&stored.name, &stored.text), stored.directory.clone(), &stored.stem)
    }

    /// Reads a file, or standard input for `-`.
    pub fn open_in(dialects: Dialects, path: impl AsRef<std::path::Path>) -> Result<Self, Problem> {
        let path = path.as_ref();
        let stem =
            path.file_stem().map(|stem| stem.to_string_lossy()).filter(|stem| !["-", ".", ".."].contains(&&**stem));
        let directory = path.parent().map(PathBuf::from).unwrap_or_default();
        Self::from_source(dialects, &Source::read(path)?, directory, stem.as_deref().unwrap_or("scenario"))
    }

    /// Reads TOML text. The paths of any data files start at the current directory.
    pub fn parse_in(dialects: Dialects, text: &str) -> Result<Self, Problem> {
        Self::from_source(dialects, &Source::new("scenario", text), PathBuf::new(), "scenario")
    }

    /// A file that can name only the data files in `folder`, or none without one.
    pub fn confined(
        dialects: Dialects,
        source: &Arc<Source>,
        folder: Option<&std::path::Path>,
    ) -> Result<Self, Problem> {
        let data = folder.map_or(DataFiles::new(PathBuf::new(), Reach::Nowhere), |folder| {
            DataFiles::new(folder.into(), Reach::OwnFolder)
        });
        let stem = std::path::Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self { data: Arc::new(data), ..Self::from_source(dialects, source, PathBuf::new(), &stem)? })
    }

    fn from_source(dialects: Dialects, source: &Arc<Source>, directory: PathBuf, stem: &str) -> Result<Self, Problem> {
        let root = Node::parse_file(source)?;
        read::check_outline(&root, &dialects)?;
        if let Some(base) = root.get(top::VARIANT.name).and_then(|variants| variants.get(BASE)) {
            return Err(base
                .key_origin
                .problem("`base` is the name of the file as written")
                .help("rename this variant"));
        }
        let key_names = Arc::new(dialects.key_names());
        Ok(Self {
            root,
            data: Arc::new(DataFiles::new(directory, Reach::Anywhere)),
            dialects,
            key_names,
            stem: stem.into(),
        })
    }

    pub(super) fn text(&self) -> &str {
        &self.root.origin.source.text
    }

    pub fn directory(&self) -> &std::path::Path {
        &self.data.directory
    }

    /// The change that adds a recorded graph, from `--observed LABEL=FILE`. That file's path starts at the current directory.
    pub fn observing(&self, option: &Override, column: Option<&str>) -> Override {
        let file = std::path::Path::new(&option.value);
        let file = super::relocate::relative(file, self.directory())
            .or_else(|| std::path::absolute(file).ok().filter(|_| option.value != "-"))
            .map_or(option.value.clone(), |file| file.to_string_lossy().into());
        let entries = [("trace", &*file)].into_iter().chain(column.map(|column| ("column", column)));
        let (path, value) =
            (Path::new(&[top::OBSERVED.name, &option.path]), toml_edit::InlineTable::from_iter(entries));
        Override { path: path.to_string(), value: value.to_string(), origin: option.origin.clone() }
    }

    /// `base`, then the file's variants in order.
    pub fn variants(&self) -> Vec<String> {
        let named =
            self.root.get(top::VARIANT.name).and_then(Node::entries).into_iter().flat_map(|entries| entries.keys());
        [BASE.to_string()].into_iter().chain(named.cloned()).collect()
    }

    /// The scenario of one variant, with `overrides` applied after it.
    pub fn scenario(&self, variant: &str, overrides: &[Override]) -> Result<Scenario, Problem> {
        let mut edit = Edit { root: self.root.clone(), key_names: self.key_names.clone(), changed: Vec::new() };
        let table = self.root.get(top::VARIANT.name).and_then(|variants| variants.get(variant));
        if table.is_none() && variant != BASE {
            return Err(
                Problem::new(format!("there is no variant named `{variant}`")).suggest(variant, self.variants())
            );
        }
        let build = || {
            table.map_or(Ok(()), |table| edit.apply_variant(table))?;
            overrides.iter().try_for_each(|change| edit.apply_override(change))?;
            let mut scenario = read::scenario(&edit.root, &self.data, &self.dialects)?;
            scenario.placeholders = super::placeholders::in_force(&edit.root, &self.key_names)?;
            self.refuse_unused_additions(&edit.root, &scenario)?;
            let description = table.and_then(|table| table.get(variant::DESCRIPTION.name));
            scenario.variant_description = description.map(values::text).transpose()?.unwrap_or_default();
            scenario.overrides = edit.changed;
            Ok(scenario)
        };
        build().map_err(|problem: Problem| match table {
            Some(_) => problem.help(format!("this is in the variant `{variant}`")),
            None => problem,
        })
    }

    /// Finds where a setting of one variant was written, or else the nearest table around it.
    pub fn locator(&self, variant: &str, overrides: &[Override]) -> Result<impl Fn(&Path) -> Option<Origin>, Problem> {
        let root = self.edited(variant, overrides)?;
        Ok(move |path: &Path| {
            let nearest = (1..=path.0.len()).rev().find_map(|length| root.at(&path.0[..length]));
            nearest.map(|node| node.key_origin.clone())
        })
    }

    /// The tree of one variant, with `overrides` applied after it.
    pub(super) fn edited(&self, variant: &str, overrides: &[Override]) -> Result<Node, Problem> {
        let mut edit = Edit { root: self.root.clone(), key_names: self.key_names.clone(), changed: Vec::new() };
        let table = self.root.get(top::VARIANT.name).and_then(|variants| variants.get(variant));
        table.map_or(Ok(()), |table| edit.apply_variant(table))?;
        overrides.iter().try_for_each(|change| edit.apply_override(change))?;
        Ok(edit.root)
    }

    /// Tables merge, so a misspelt name in an override would otherwise add something that changes nothing.
    fn refuse_unused_additions(&self, edited: &Node, scenario: &Scenario) -> Result<(), Problem> {
        let is_target = |place| {
            scenario.producers.iter().any(|producer| producer.to == place)
                || scenario.consumers.iter().any(|consumer| consumer.to.contains(&place))
                || scenario.events.iter().flat_map(|event| event.replay).any(|replay| Place::Queue(replay.to) == place)
                || scenario.queues.iter().any(|queue| queue.dead_letter.as_ref().is_some_and(|dead| dead.to == place))
                || scenario.exchanges.iter().any(|exchange| {
                    exchange.alternate.map(Place::Exchange) == Some(place)
                        || exchange.bindings.iter().any(|b| b.to == place)
                })
        };
        let consumers = || scenario.consumers.iter();
        let is_used = |section, index| match section {
            "queue" | "topic" => {
                is_target(Place::Queue(index)) || consumers().any(|consumer| consumer.uses_queue(index))
            }
            "exchange" => is_target(Place::Exchange(index)),
            _ => consumers().any(|consumer| consumer.calls.iter().any(|call| call.service == index)),
        };
        for section in ["queue", "topic", "exchange", "service"] {
            let written = self.root.get(section).and_then(Node::entries);
            for (index, (name, node)) in edited.get(section).and_then(Node::entries).into_iter().flatten().enumerate() {
                if !written.is_some_and(|written| written.contains_key(name)) && !is_used(section, index) {
                    let problem =
                        node.key_origin.problem(format!("this adds the {section} `{name}`, which nothing refers to"));
                    return Err(problem.suggest(name, written.into_iter().flat_map(|written| written.keys())));
                }
            }
        }
        Ok(())
    }
}

/// A file's tree with changes made to it.
struct Edit {
    root: Node,
    key_names: Arc<KeyNames>,
    changed: Vec<(Path, String)>,
}

impl Edit {
    fn apply_variant(&mut self, variant: &Node) -> Result<(), Problem> {
        for node in variant.get(variant::UNSET.name).map_or(&[][..], values::list) {
            let path = resolve(&self.root, &self.key_names, &values::text(node)?, &node.origin)?.0;
            if self.root.remove(&path.0).is_none() {
                let siblings = self.root.at(&path.0[..path.0.len() - 1]).and_then(Node::entries);
                let problem = node.problem(format!("`{path}` is not set, so it cannot be unset"));
                return Err(problem.suggest(path.last(), siblings.into_iter().flat_map(|entries| entries.keys())));
            }
            self.changed.push((path, UNSET.into()));
        }
        if let Some(set) = variant.get(variant::SET.name) {
            set.entries().ok_or_else(|| set.problem("write changes as set.PATH = VALUE"))?;
            self.set(&Path::default(), set)?;
        }
        if let Some(expect) = variant.get(variant::EXPECT.name) {
            self.root.set(&[top::EXPECT.name.into()], expect.clone());
        }
        Ok(())
    }

    fn apply_override(&mut self, change: &Override) -> Result<(), Problem> {
        let (path, position) = resolve(&self.root, &self.key_names, &change.path, &change.origin)?;
        self.set(&path, &Node::parse_value(&change.value, position, &change.origin)?)
    }

    fn set(&mut self, at: &Path, value: &Node) -> Result<(), Problem> {
        for (path, node) in value.settings(at) {
            if path.0.first().is_some_and(|section| section == "variant") {
                return Err(node.key_origin.problem("a variant cannot be changed from outside it"));
            }
            self.root.set(&path.0, node.clone());
            self.changed.retain(|earlier| earlier.0 != path);
            self.changed.push((path, node.to_string()));
        }
        Ok(())
    }
}

/// Reads a setting's path, in which a dotted name may have been left unquoted, and says what kind of value it leads to.
pub(super) fn resolve(
    root: &Node,
    key_names: &KeyNames,
    text: &str,
    origin: &Origin,
) -> Result<(Path, Position), Problem> {
    let parts = Path::parse(text).map_err(|message| origin.problem(message))?.0;
    if parts.len() > DEPTH_MAX {
        return Err(origin.problem(format!("this path has more than the limit of {DEPTH_MAX} parts")));
    }
    let (mut path, mut position, mut rest) = (Path::default(), Position::Top, &parts[..]);
    while !rest.is_empty() {
        let mut taken = 1;
        if position == Position::Names {
            let names = root.get(path.last());
            let is_key = |key: &String| key_names.contains(key.to_lowercase().as_str());
            let exists = |length: &usize| names.is_some_and(|names| names.get(&rest[..*length].join(".")).is_some());
            let readings: Vec<usize> = (1..=rest.len()).filter(exists).collect();
            taken = match readings.iter().filter(|&&length| rest.get(length).is_none_or(is_key)).collect::<Vec<_>>()[..]
            {
                [] => readings.last().copied().unwrap_or(1),
                [&only] => only,
                _ if text.contains(['"', '\'']) => 1,
                _ => {
                    return Err(origin
                        .problem(format!("`{text}` can be read in two ways"))
                        .help("put the name in quotes"));
                }
            };
        }
        let key = position.normalise(&rest[..taken].join("."));
        (path, position, rest) = (path.child(&key), position.below(&key), &rest[taken..]);
    }
    Ok((path, position))
}
