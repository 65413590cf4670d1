//! Conditions on results, such as `total.latency.p99 < 2s`.

use super::tree::{Node, Value};
use super::values;
use crate::base::problem::{Origin, Problem};
use crate::base::time::seconds;
use crate::base::units::Unit;

/// A condition as written. Its values mean nothing until the unit of its subject is known.
#[derive(Clone, Debug)]
pub struct Condition {
    pub text: String,
    /// What stands left of the comparison.
    pub subject: String,
    pub operator: Operator,
    operand: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
    Within,
}

/// The values that meet a condition, ends included. `never` is infinity.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub fn hold(&self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }
}

impl Condition {
    pub fn parse(node: &Node) -> Result<Self, Problem> {
        use Operator::*;
        let text = values::text(node)?.trim().to_string();
        let lower = text.to_ascii_lowercase();
        let symbols = [("<=", AtMost), (">=", AtLeast), ("==", Equal), ("<", Below), (">", Above), (" in ", Within)];
        // The last comparison in the text is the real one: a quoted name may hold these signs, and a value cannot.
        let found =
            symbols.iter().rev().filter_map(|&(symbol, operator)| Some((lower.rfind(symbol)?, symbol, operator)));
        let Some((at, symbol, operator)) = found.max_by_key(|found| found.0) else {
            let problem = node.problem(format!("`{text}` is not a condition"));
            return Err(problem.help("write PATH < V, <=, ==, >= or >, or PATH in A..B, as in \"total.lost == 0\""));
        };
        let (subject, operand) = (text[..at].trim().into(), text[at + symbol.len()..].trim().into());
        Ok(Self { text, subject, operator, operand, origin: node.origin.clone() })
    }

    pub fn bounds(&self, unit: Unit) -> Result<Bounds, Problem> {
        let value = || self.value(&self.operand, unit);
        let (low, high) = match self.operator {
            Operator::Below => (f64::NEG_INFINITY, value()?.next_down()),
            Operator::AtMost => (f64::NEG_INFINITY, value()?),
            Operator::Equal => (value()?, value()?),
            Operator::AtLeast => (value()?, f64::INFINITY),
            Operator::Above if value()?.is_infinite() => {
                return Err(self.origin.problem("nothing is later than never"));
            }
            Operator::Above => (value()?.next_up(), f64::INFINITY),
            Operator::Within => {
                let ends = self.operand.split_once("..").ok_or_else(|| self.origin.problem("write a range as A..B"))?;
                (self.value(ends.0, unit)?, self.value(ends.1, unit)?)
            }
        };
        if low > high { Err(self.origin.problem("this range ends below its start")) } else { Ok(Bounds { low, high }) }
    }

    fn value(&self, text: &str, unit: Unit) -> Result<f64, Problem> {
        let (sign, text) = text.trim().strip_prefix('-').map_or((1.0, text.trim()), |positive| (-1.0, positive));
        let node = Node::new(Value::Text(text.into()), &self.origin);
        let magnitude = match unit {
            Unit::Seconds if text.eq_ignore_ascii_case("never") => Ok(f64::INFINITY),
            Unit::Seconds => values::duration(&node).map(seconds),
            Unit::PerSecond => values::rate(&node),
            Unit::Share => values::share(&node),
            Unit::Count | Unit::Factor => values::number(&node),
        };
        let name = |problem: Problem| Problem { message: format!("{}: {}", self.subject, problem.message), ..problem };
        Ok(sign * magnitude.map_err(name)?)
    }
}
