//! Which files and documents Spring loads, and which of them wins.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use super::types::TEXT;
use super::{Properties, syntax};
use crate::base::problem::{Problem, Source};
use crate::brokers::import::draft::Draft;

const BRACKETS_MAX: usize = 20;

struct File<'a> {
    source: &'a Source,
    /// `application` in `application-prod.yml`.
    base: String,
    profile: Option<String>,
    documents: Vec<Properties>,
}

pub fn merged(
    sources: &[Arc<Source>],
    environment: Properties,
    chosen: &[String],
    is_on_kubernetes: bool,
    draft: &mut Draft,
) -> Result<Properties, Problem> {
    let mut files = sources.iter().map(|source| File::read(source, sources)).collect::<Result<Vec<_>, _>>()?;
    // In one place, a properties file beats a YAML file.
    let bases = IndexSet::<_>::from_iter(files.iter().map(|file| file.base.clone()));
    files.sort_by_key(|file| (bases.get_index_of(&file.base), syntax::extension(file.source) == "properties"));
    let mut common = Properties::default();
    let plain = files.iter().filter(|file| file.profile.is_none()).flat_map(|file| &file.documents);
    plain
        .filter(|document| conditions(document).is_empty())
        .chain([&environment])
        .for_each(|it| common.override_with(it));
    let active = active_profiles(&common, chosen, &files)?;
    let platform = common.list("spring.main.cloud-platform").pop().or(is_on_kubernetes.then(|| "kubernetes".into()));
    files.sort_by_key(|file| (bases.get_index_of(&file.base), file.profile.as_ref().map(|it| active.get_index_of(it))));

    let mut merged = Properties::default();
    for File { source, profile, documents, .. } in &files {
        if let Some(profile) = profile.as_ref().filter(|profile| !active.contains(*profile)) {
            draft.ignore(format!("{}: the profile `{profile}` is not active (see --profile)", source.name));
            continue;
        }
        for document in documents {
            let (conditions, wanted) =
                (conditions(document), document.list("spring.config.activate.on-cloud-platform").pop());
            let holds = conditions.iter().map(|condition| evaluate(condition, &active)).collect::<Option<Vec<_>>>();
            let holds = holds.ok_or_else(|| {
                Problem::new(format!("{}: the brackets of a profile expression do not match", source.name))
            })?;
            if !holds.is_empty() && !holds.contains(&true) {
                draft.ignore(format!(
                    "the Spring profile `{}`, which is not active (see --profile)",
                    conditions.join(", ")
                ));
            } else if let Some(wanted) =
                wanted.filter(|it| !it.eq_ignore_ascii_case(platform.as_deref().unwrap_or("none")))
            {
                draft.ignore(format!("the settings for the cloud platform `{wanted}`"));
            } else {
                merged.override_with(document);
            }
        }
    }
    if !active.contains("default") {
        draft.top.remark(format!("The active Spring profiles are: {}.", Vec::from_iter(active).join(", ")));
    }
    merged.override_with(&environment);
    Ok(merged)
}

impl<'a> File<'a> {
    fn read(source: &'a Source, all: &[Arc<Source>]) -> Result<Self, Problem> {
        let stem =
            |source: &Source| Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (own, usual) = (stem(source), ["application".to_string(), "bootstrap".into()]);
        let mut bases = usual.into_iter().chain(all.iter().map(|other| stem(other)));
        let split = bases.find_map(|base| Some((Some(own.strip_prefix(&base)?.strip_prefix('-')?.to_string()), base)));
        let (profile, base) = split.unwrap_or((None, own));
        Ok(Self { source, base, profile, documents: syntax::documents(source)? })
    }
}

/// The profiles of which one must be active for a document to count.
fn conditions(document: &Properties) -> Vec<String> {
    [document.list("spring.config.activate.on-profile"), document.list("spring.profiles")].concat()
}

/// Later ones override earlier ones.
fn active_profiles(common: &Properties, chosen: &[String], files: &[File]) -> Result<IndexSet<String>, Problem> {
    let of_files = IndexSet::<_>::from_iter(files.iter().filter_map(|file| file.profile.clone()));
    let mut named = [chosen.into(), common.list("spring.profiles.active"), common.list("spring.profiles.default")]
        .into_iter()
        .find(|names: &Vec<String>| !names.is_empty());
    // Whoever gives the file of just one profile means that profile.
    if named.is_none() && of_files.len() > 1 && !of_files.contains("default") {
        let names = Vec::from_iter(of_files).join("`, `");
        return Err(Problem::new(format!("there are files for the Spring profiles `{names}`, and none is active"))
            .help("choose with --profile NAME, or --profile default for none of them"));
    }
    named = named.or((of_files.len() == 1).then(|| Vec::from_iter(of_files.clone())));
    let has_choices = files.iter().flat_map(|file| &file.documents).any(|document| !conditions(document).is_empty());
    if chosen.is_empty()
        && has_choices
        && of_files.len() != 1
        && common.clone().take("spring.profiles.active", TEXT)?.is_unknown
    {
        return Err(Problem::new("the environment chooses the active Spring profile, and the settings depend on it")
            .help("choose with --profile NAME, or --profile default for none"));
    }
    let mentions = |name: &&String| {
        let mut documents = files.iter().flat_map(|file| &file.documents);
        *name == "default"
            || of_files.contains(*name)
            || common.has(&format!("spring.profiles.group.{name}"))
            || documents.any(|document| conditions(document).iter().any(|condition| condition.contains(name.as_str())))
    };
    if let Some(name) = chosen.iter().find(|name| !mentions(name)) {
        return Err(Problem::new(format!("these files have no Spring profile `{name}`")).suggest(name, &of_files));
    }
    let mut pending =
        [common.list("spring.profiles.include"), named.unwrap_or_else(|| vec!["default".into()])].concat();
    let mut active = IndexSet::new();
    pending.reverse();
    while let Some(name) = pending.pop() {
        let members = common.list(&format!("spring.profiles.group.{name}"));
        if active.insert(name) {
            pending.extend(members.into_iter().rev());
        }
    }
    Ok(active)
}

/// An expression of names, `!`, `&`, `|` and brackets. `None` if the brackets do not match.
fn evaluate(expression: &str, active: &IndexSet<String>) -> Option<bool> {
    // No profile has this name, and `!` turns it into one that holds.
    const NEVER: &str = "\0";
    let is_met = |term: &str| {
        let name = term.trim_start_matches(['!', ' ']);
        active.contains(name.trim()) == term[..term.len() - name.len()].matches('!').count().is_multiple_of(2)
    };
    let flat = |text: &str| text.split('|').any(|all| all.split('&').all(is_met));
    let mut text = expression.to_string();
    for _ in 0..BRACKETS_MAX {
        let Some((before, rest)) = text.rsplit_once('(') else { return (!text.contains(')')).then(|| flat(&text)) };
        let (inner, after) = rest.split_once(')')?;
        text = format!("{before}{}{NEVER}{after}", if flat(inner) { "!" } else { "" });
    }
    None
}
