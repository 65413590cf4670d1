//! A change of settings that may cure a finding.

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Remedy {
    /// What it does, as an order: "add instances".
    pub title: String,
    /// The sizes in which it comes, from the smallest change to the largest. Never empty.
    pub sizes: Vec<Vec<Assignment>>,
    /// The index of the size that the evidence suggests.
    pub suggested: usize,
}

/// `PATH=VALUE`, as `--set` takes it.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Assignment {
    pub path: String,
    pub value: String,
}

impl Remedy {
    pub fn suggestion(&self) -> &[Assignment] {
        &self.sizes[self.suggested]
    }
}

impl std::fmt::Display for Assignment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.path, self.value)
    }
}
