//! Judges one scenario: its conditions, what went wrong in a run, and its unwise settings.

pub mod expect;
pub mod findings;
pub mod lint;
pub mod remedies;
