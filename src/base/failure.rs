//! The two ways in which a question goes unanswered.

use crate::base::problem::Problem;

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    BadInput(#[from] Problem),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}

/// Why a run could not finish.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Stopped {
    pub cause: String,
    pub fix: String,
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::BadInput(problem) => problem,
            Failure::Stopped(Stopped { cause, fix }) if fix.is_empty() => Problem::new(cause),
            Failure::Stopped(Stopped { cause, fix }) => Problem::new(cause).help(fix),
        }
    }
}
