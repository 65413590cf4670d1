//! What a plan for several settings at once, or for a stated confidence, found.

use super::{Bottleneck, Check, Margins, Setting, Steadiness};

#[derive(Clone, Debug)]
pub struct FleetPlan {
    /// In the order given. With no answer, they have the safest values of their ranges.
    pub choices: Vec<Choice>,
    /// Why there is no answer. Empty if there is one.
    pub failures: Vec<String>,
    /// Whether the least passing values are wanted, and not the greatest.
    pub least: bool,
    pub confidence: Option<f64>,
    /// The combinations that no other beats on both price and the figure of `deciding`. The cheapest comes first.
    pub offers: Vec<Offer>,
    pub deciding: Check,
    pub bottleneck: Option<Bottleneck>,
    pub steadiness: Option<Steadiness>,
    pub margins: Option<Margins>,
    /// How many combinations were tried, of how many, and in how many runs.
    pub tried: usize,
    pub combinations: f64,
    pub runs: u64,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub path: String,
    pub setting: Setting,
    /// The next bolder value, and why it fails. `None` at the end of the range.
    pub bolder: Option<(Setting, String)>,
    /// Whether it is the safest value of its range, so that a wider range might hold a cheaper answer.
    pub is_at_the_limit: bool,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub settings: Vec<Setting>,
    /// Both from one run at the stated values.
    pub price_an_hour: f64,
    pub figure: f64,
    pub is_answer: bool,
    /// Whether it is cheaper than the answer, and fails the full test.
    pub falls_short: bool,
}
