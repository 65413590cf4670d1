//! A scenario in the making, and its text.

use std::fmt;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use toml_edit::{Key, Value};

use super::spring::Found;
use crate::base::path::Path;

#[derive(Clone, Default)]
pub struct Draft {
    pub top: DraftTable,
    tables: IndexMap<Path, DraftTable>,
    /// What the files hold and the scenario does not.
    pub ignored: IndexSet<String>,
}

#[derive(Clone, Default)]
pub struct DraftTable {
    remarks: Vec<String>,
    settings: Vec<DraftSetting>,
}

#[derive(Clone)]
pub struct DraftSetting {
    /// May be dotted.
    key: &'static str,
    value: Value,
    remark: String,
    is_placeholder: bool,
}

impl Draft {
    pub fn table(&mut self, section: &str, name: &str) -> &mut DraftTable {
        self.tables.entry(Path::new(&[section, name])).or_default()
    }

    pub fn broker(&mut self) -> &mut DraftTable {
        self.tables.entry(Path::new(&["broker"])).or_default()
    }

    /// An event that happens only in one variant.
    pub fn event_in(&mut self, variant: &str, event: &str) -> &mut DraftTable {
        self.table("variant", variant);
        self.tables.entry(Path::new(&["variant", variant, "set", "event", event])).or_default()
    }

    pub fn has(&self, section: &str, name: &str) -> bool {
        self.tables.contains_key(&Path::new(&[section, name]))
    }

    pub fn names(&self, section: &str) -> impl Iterator<Item = &str> {
        self.tables.keys().filter(move |path| path.0[0] == section).map(Path::last)
    }

    pub fn ignore(&mut self, what: impl Into<String>) {
        self.ignored.insert(what.into());
    }
}

impl DraftTable {
    pub fn remark(&mut self, remark: impl Into<String>) -> &mut Self {
        self.remarks.push(remark.into());
        self
    }

    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) -> &mut Self {
        self.settings.retain(|setting| setting.key != key);
        self.settings.push(DraftSetting { key, value: value.into(), remark: String::new(), is_placeholder: false });
        self
    }

    /// Sets a value from the files, and says where it comes from.
    pub fn set_found<T>(&mut self, key: &'static str, value: impl Into<Value>, found: &Found<T>) -> &mut Self {
        self.set(key, value).because(&found.remark).placeholder(found.is_unknown)
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.settings.iter().find(|setting| setting.key == key).map(|setting| &setting.value)
    }

    pub fn is_placeholder(&self, key: &str) -> bool {
        self.settings.iter().any(|setting| setting.key == key && setting.is_placeholder)
    }

    /// Removes the settings whose keys start with `prefix`.
    pub fn remove(&mut self, prefix: &str) {
        self.settings.retain(|setting| !setting.key.starts_with(prefix));
    }

    /// Explains the setting that was added last.
    pub fn because(&mut self, remark: impl Into<String>) -> &mut Self {
        self.settings.last_mut().expect("a setting comes first").remark = remark.into();
        self
    }

    /// Says whether the setting that was added last is invented.
    pub fn placeholder(&mut self, is_placeholder: bool) -> &mut Self {
        self.settings.last_mut().expect("a setting comes first").is_placeholder = is_placeholder;
        self
    }

    pub fn extend(&mut self, other: &Self) -> &mut Self {
        self.settings.extend_from_slice(&other.settings);
        self
    }
}

pub fn duration(span: Duration) -> Value {
    const LONGEST: Duration = Duration::from_nanos(crate::base::time::LONGEST);
    match span.as_secs() {
        _ if span > LONGEST => "unlimited".into(),
        // From here on the library would write months, which are not a round number of days.
        seconds @ 2_592_000.. if span.subsec_nanos() == 0 => format!("{seconds}s").into(),
        _ => humantime::format_duration(span).to_string().into(),
    }
}

/// Names in a comment cannot end it or steer a terminal.
fn comment(text: &str) -> String {
    format!("# {}", crate::base::text::printable(text))
}

impl fmt::Display for DraftTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.remarks.iter().try_for_each(|remark| writeln!(f, "{}", comment(remark)))?;
        self.settings.iter().try_for_each(|DraftSetting { key, value, remark, is_placeholder }| {
            let remarks = [if *is_placeholder { "PLACEHOLDER" } else { "" }, remark];
            match Vec::from_iter(remarks.into_iter().filter(|remark| !remark.is_empty())).join(": ").as_str() {
                "" => writeln!(f, "{key} = {value}"),
                remark => writeln!(f, "{key} = {value}  {}", comment(remark)),
            }
        })
    }
}

impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Made by `queuelab import`. These files hold no traffic, so the producers and consumers are guesses:"
        )?;
        writeln!(f, "# keep those that you have, and replace each value that is marked PLACEHOLDER.")?;
        if !self.ignored.is_empty() {
            writeln!(f, "#\n# Ignored:")?;
            self.ignored.iter().try_for_each(|what| writeln!(f, "{}", comment(&format!("- {what}"))))?;
        }
        write!(f, "\n{}", self.top)?;
        self.tables.iter().try_for_each(|(path, table)| write!(f, "\n[{path}]\n{table}"))?;
        writeln!(f, "\n# Reports name each of these settings for as long as it has the value below.\n[placeholders]")?;
        for (path, table) in &self.tables {
            // A variant's setting is named by the path that it sets.
            let path = Path(path.0[path.0.get(2).map_or(0, |_| 3)..].into());
            for setting in table.settings.iter().filter(|setting| setting.is_placeholder) {
                writeln!(f, "{} = {}", Key::new(path.join(setting.key).to_string()), setting.value)?;
            }
        }
        Ok(())
    }
}
