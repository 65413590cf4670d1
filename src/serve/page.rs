//! What the server remembers for one open page: its work in progress and its last runs.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::base::failure::Failure;
use crate::base::problem::Problem;
use crate::results::{Outcome, Study};

/// Work is stopped once its pace shows that it would take longer than this.
const LONGEST: Duration = Duration::from_secs(300);
const PACE_KNOWN_AFTER: Duration = Duration::from_secs(3);
const WHOLE: f64 = (1u64 << 50) as f64;

#[derive(Default)]
pub struct Page {
    pub job: Arc<Job>,
    pub last: Option<Arc<Study>>,
    pub baseline: Option<Arc<Study>>,
}

#[derive(Default)]
pub struct Job {
    /// The page numbers its requests, as they may arrive out of order.
    serial: u64,
    pub cancel: AtomicBool,
    done: AtomicU64,
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Page {
    /// Cancels whichever is older: the job before, or this one.
    pub fn start(&mut self, serial: u64) -> Arc<Job> {
        let job = Arc::new(Job { serial, ..Job::default() });
        let older = if serial >= self.job.serial { std::mem::replace(&mut self.job, job.clone()) } else { job.clone() };
        older.cancel.store(true, Relaxed);
        job
    }

    /// The baseline, unless it is the run that is shown.
    pub fn beside(&self) -> Option<&Outcome> {
        let (last, baseline) = self.last.as_ref().zip(self.baseline.as_ref())?;
        (!Arc::ptr_eq(last, baseline)).then(|| &baseline.variants[0])
    }
}

impl Job {
    pub fn progress(&self) -> f64 {
        (self.done.load(Relaxed) as f64 / WHOLE).min(1.0)
    }

    /// Does `work`, which reports each share of itself that gets done. `None` if a later job has taken its place.
    pub fn run<T>(&self, work: impl FnOnce(&(dyn Fn(f64) + Sync)) -> Result<T, Failure>) -> Result<Option<T>, Problem> {
        let (started, is_too_long) = (Instant::now(), AtomicBool::new(false));
        let result = work(&|share| {
            self.done.fetch_add((share * WHOLE) as u64, Relaxed);
            let spent = started.elapsed();
            if spent > PACE_KNOWN_AFTER && spent > LONGEST.mul_f64(self.progress()) {
                is_too_long.store(true, Relaxed);
                self.cancel.store(true, Relaxed);
            }
        });
        if is_too_long.into_inner() {
            let problem =
                Problem::new(format!("this would take over {} minutes, so it was stopped", LONGEST.as_secs() / 60));
            return Err(problem.help("lower `duration`, `runs` or a rate, or run it from the command line"));
        }
        if self.cancel.load(Relaxed) { Ok(None) } else { Ok(Some(result?)) }
    }
}
