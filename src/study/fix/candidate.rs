//! A change to try: some remedies, each at one of its sizes.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use crate::results::{Assignment, Remedy};

/// With no parts, it is the scenario as it is today.
#[derive(Clone, Default)]
pub struct Candidate {
    /// Where two set the same path, the later one counts.
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub struct Part {
    pub remedy: Arc<Remedy>,
    pub size: usize,
    /// The sizes below this are known to be too small.
    pub least: usize,
    /// Whether the others are known not to cure without it.
    pub is_needed: bool,
}

impl Part {
    pub fn largest(&self) -> usize {
        self.remedy.sizes.len() - 1
    }

    fn settings(&self) -> &[Assignment] {
        &self.remedy.sizes[self.size]
    }
}

impl Candidate {
    /// With one more remedy, at its suggested size. That takes the place of any part which it would undo in full.
    pub fn and(&self, remedy: &Arc<Remedy>) -> Self {
        let new = Part { remedy: remedy.clone(), size: remedy.suggested, least: 0, is_needed: false };
        let is_replaced = |old: &Assignment| new.settings().iter().any(|setting| setting.path == old.path);
        let kept = self.parts.iter().filter(|part| !part.settings().iter().all(is_replaced));
        Self { parts: kept.map(|part| Part { is_needed: false, ..part.clone() }).chain([new.clone()]).collect() }
    }

    pub fn without(&self, part: usize) -> Self {
        let mut fewer = self.clone();
        fewer.parts.remove(part);
        fewer
    }

    pub fn resized(&self, part: usize, size: usize) -> Self {
        let mut resized = self.clone();
        resized.parts[part].size = size;
        resized
    }

    /// With each part one size larger, if any can be.
    pub fn a_size_up(&self) -> Option<Self> {
        let larger = |part: &Part| Part { size: (part.size + 1).min(part.largest()), ..part.clone() };
        let has_room = self.parts.iter().any(|part| part.size < part.largest());
        has_room.then(|| Self { parts: self.parts.iter().map(larger).collect() })
    }

    pub fn titles(&self) -> Vec<String> {
        IndexSet::<String>::from_iter(self.parts.iter().map(|part| part.remedy.title.clone())).into_iter().collect()
    }

    pub fn settings(&self) -> Vec<Assignment> {
        let all = self.parts.iter().flat_map(Part::settings).map(|setting| (&setting.path, setting));
        IndexMap::<_, _>::from_iter(all).into_values().cloned().collect()
    }

    /// The same for all candidates that make the same change.
    pub fn key(&self) -> Vec<String> {
        let mut key = Vec::from_iter(self.settings().iter().map(ToString::to_string));
        key.sort();
        key
    }
}
