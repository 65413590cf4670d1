//! Plays a scenario's events: starts, repeats, ramps and undoes them.

use crate::base::time::{NEVER, Time};
use crate::base::timers::Timers;
use crate::scenario::Scenario;
use crate::scenario::variable::{Variable, VariableValue};

/// A ramp moves in this many steps, each at the value of its middle, so a ramped rate sends the exact total.
const RAMP_STEPS: u64 = 500;

/// One occurrence of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub event: usize,
    pub start: Time,
}

/// What a driver has to act on, in this order.
#[derive(Debug, Default)]
pub struct DueEvents {
    pub ended: Vec<Occurrence>,
    /// Already changed in the scenario.
    pub changed: Vec<Variable>,
    pub started: Vec<Occurrence>,
}

#[derive(Clone, Copy)]
enum Cue {
    End,
    Ramp,
    Start,
}

/// A variable that some event sets, and the events in force on it, oldest first.
struct Control {
    variable: Variable,
    resting: VariableValue,
    current: VariableValue,
    holds: Vec<Hold>,
}

struct Hold {
    by: Occurrence,
    over: Time,
    from: VariableValue,
    to: VariableValue,
}

pub struct Timeline {
    cues: Timers<(Cue, Occurrence)>,
    controls: Vec<Control>,
    /// For each event, the control of each of its changes.
    controls_of: Vec<Vec<usize>>,
}

impl Timeline {
    pub fn new(scenario: &Scenario) -> Self {
        let scenario = &mut scenario.clone();
        let mut timeline = Self { cues: Timers::default(), controls: Vec::new(), controls_of: Vec::new() };
        for (index, event) in scenario.events.clone().iter().enumerate() {
            timeline.cue(event.at, Cue::Start, Occurrence { event: index, start: event.at });
            let controls = event.changes.iter().map(|change| timeline.control(change.variable, scenario)).collect();
            timeline.controls_of.push(controls);
        }
        timeline
    }

    fn control(&mut self, variable: Variable, scenario: &mut Scenario) -> usize {
        self.controls.iter().position(|control| control.variable == variable).unwrap_or_else(|| {
            let resting = variable.get(scenario).expect("the reader refuses a change to an absent setting");
            self.controls.push(Control { variable, current: resting.clone(), resting, holds: Vec::new() });
            self.controls.len() - 1
        })
    }

    /// At one instant, events end before others start, and start in file order.
    fn cue(&mut self, due: Time, cue: Cue, occurrence: Occurrence) {
        self.cues.set_ranked(due, (cue as u64) << 32 | occurrence.event as u64, (cue, occurrence));
    }

    pub fn next_due(&self) -> Time {
        self.cues.next_due()
    }

    /// Plays the cues due at [`Self::next_due`].
    pub fn advance(&mut self, scenario: &mut Scenario) -> DueEvents {
        let now = self.next_due();
        let mut events = DueEvents::default();
        let mut touched: Vec<usize> = Vec::new();
        while self.cues.next_due() == now
            && let Some((_, (cue, occurrence))) = self.cues.pop()
        {
            touched.extend(&self.controls_of[occurrence.event]);
            match cue {
                // An event that lasts no time ends in a second round, after the driver has seen it start.
                Cue::End if events.started.contains(&occurrence) => {
                    self.cue(now, Cue::End, occurrence);
                    break;
                }
                Cue::End => {
                    for &control in &self.controls_of[occurrence.event] {
                        self.controls[control].holds.retain(|hold| hold.by != occurrence);
                    }
                    events.ended.push(occurrence);
                }
                Cue::Ramp => self.cue_ramp_step(scenario, occurrence, now),
                Cue::Start => {
                    self.start(scenario, occurrence);
                    events.started.push(occurrence);
                }
            }
        }
        for index in touched {
            let control = &mut self.controls[index];
            let value = control.value(now);
            if value != control.current {
                control.current = value.clone();
                control.variable.set(scenario, value);
                events.changed.push(control.variable);
            }
        }
        events
    }

    fn start(&mut self, scenario: &Scenario, by: Occurrence) {
        let event = &scenario.events[by.event];
        for (change, &control) in event.changes.iter().zip(&self.controls_of[by.event]) {
            let control = &mut self.controls[control];
            // A ramp that takes over from another starts where that one has got to, not from a blend of blends.
            let from = control.value(by.start).flattened();
            if event.lasts == NEVER {
                control.holds.clear();
            }
            control.holds.push(Hold { by, over: event.over, from, to: change.value.clone() });
        }
        if event.lasts != NEVER {
            self.cue(by.start + event.lasts, Cue::End, by);
        }
        if let Some(start) = by.start.checked_add(event.every).filter(|start| *start < event.until) {
            self.cue(start, Cue::Start, Occurrence { start, ..by });
        }
        self.cue_ramp_step(scenario, by, by.start);
    }

    fn cue_ramp_step(&mut self, scenario: &Scenario, occurrence: Occurrence, now: Time) {
        let event = &scenario.events[occurrence.event];
        let end = occurrence.start + event.over;
        if now < end && now - occurrence.start < event.lasts {
            self.cue(end.min(now + event.over.div_ceil(RAMP_STEPS)), Cue::Ramp, occurrence);
        }
    }
}

impl Control {
    fn value(&self, now: Time) -> VariableValue {
        let Some(hold) = self.holds.last() else { return self.resting.clone() };
        let elapsed = now - hold.by.start;
        if elapsed >= hold.over {
            return hold.to.clone();
        }
        let step = hold.over.div_ceil(RAMP_STEPS);
        hold.from.towards(&hold.to, (elapsed / step * step + step / 2) as f64 / hold.over as f64)
    }
}
