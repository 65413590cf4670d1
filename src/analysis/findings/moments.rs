//! The settings at any moment of a run. Findings ask for them for every queue, so copies of the scenario are reused.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use crate::base::time::Time;
use crate::scenario::Scenario;
use crate::scenario::variable::{Variable, VariableValue};

pub struct Moments<'a> {
    scenario: &'a Scenario,
    /// What each variable that an event changes is without it.
    resting: Vec<(Variable, VariableValue)>,
    spare: RefCell<Vec<Scenario>>,
}

/// Its holder may change consumers' `instances`, and nothing else.
pub struct Settings<'a> {
    copy: Scenario,
    spare: &'a RefCell<Vec<Scenario>>,
}

impl<'a> Moments<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let mut copy = scenario.clone();
        let variables = scenario.events.iter().flat_map(|event| &event.changes).map(|change| change.variable);
        let resting = variables.filter_map(|variable| Some((variable, variable.get(&mut copy)?))).collect();
        Self { scenario, resting, spare: RefCell::new(vec![copy]) }
    }

    pub fn at(&self, now: Time) -> Settings<'_> {
        let mut copy = self.spare.borrow_mut().pop().unwrap_or_else(|| self.scenario.clone());
        self.resting.iter().for_each(|(variable, level)| variable.set(&mut copy, level.clone()));
        copy.producers.iter_mut().zip(&self.scenario.producers).for_each(|(copy, own)| copy.rate = own.rate);
        copy.consumers.iter_mut().zip(&self.scenario.consumers).for_each(|(copy, own)| copy.instances = own.instances);
        self.scenario.apply_events(&mut copy, now, |_| true);
        Settings { copy, spare: &self.spare }
    }
}

impl Deref for Settings<'_> {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.copy
    }
}

impl DerefMut for Settings<'_> {
    fn deref_mut(&mut self) -> &mut Scenario {
        &mut self.copy
    }
}

impl Drop for Settings<'_> {
    fn drop(&mut self) {
        self.spare.borrow_mut().push(std::mem::take(&mut self.copy));
    }
}
