//! Dotted paths, which name every setting and every result.

use std::fmt;
use std::sync::Arc;

/// A path such as `queue."pay.q".ready`, held as its parts. Copies share them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Path(pub Arc<[String]>);

impl Path {
    pub fn new(parts: &[&str]) -> Self {
        Self(parts.iter().map(|part| part.to_string()).collect())
    }

    /// Reads a path written as a TOML key. Bare parts may also hold characters that TOML would want quoted.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.contains(['"', '\'']) {
            let parts: Vec<&str> = text.split('.').map(str::trim).collect();
            return if parts.contains(&"") { Err(format!("`{text}` is not a path")) } else { Ok(Self::new(&parts)) };
        }
        let keys = toml_edit::Key::parse(text).map_err(|_| format!("`{text}` is not a path"))?;
        Ok(Self(keys.iter().map(|key| key.get().into()).collect()))
    }

    /// This path followed by the parts of a fixed, dotted suffix such as `latency.p99`.
    pub fn join(&self, suffix: &str) -> Self {
        Self(self.0.iter().cloned().chain(suffix.split('.').map(String::from)).collect())
    }

    /// This path followed by one part, which may contain dots.
    pub fn child(&self, name: &str) -> Self {
        Self(self.0.iter().cloned().chain([name.to_string()]).collect())
    }

    pub fn followed_by(&self, rest: &Self) -> Self {
        Self(self.0.iter().chain(rest.0.iter()).cloned().collect())
    }

    /// The path as it reads with its quotes left out.
    pub fn unquoted(&self) -> String {
        self.0.join(".")
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, part) in self.0.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            if !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
                write!(f, "{dot}{part}")?;
            } else {
                // A JSON string is also a TOML basic string, and stays on one line. Only TOML refuses a bare DEL.
                write!(f, "{dot}{}", serde_json::Value::from(part.as_str()).to_string().replace('\x7f', "\\u007f"))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_printing_and_parsing() {
        for name in ["jobs", "pay.notify.q", "订单", "a\\b\n\"c\"", "=1+1", ""] {
            let path = Path::new(&["queue", name, "ready"]);
            assert_eq!(Path::parse(&path.to_string()), Ok(path));
        }
    }
}
