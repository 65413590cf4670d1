//! Users' names and sentences, made fit to show.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::base::random::Draw;
pub(super) use crate::base::text::printable;
use crate::base::units::whole;

/// A description as one paragraph, however its author wrapped it.
pub fn prose(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// At most `columns` wide, where a Chinese character takes two. The middle goes, as names often differ at the end.
pub fn clip(text: &str, columns: usize) -> String {
    fn fitting(chars: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        chars.take_while(|c| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some()).collect()
    }
    let text = printable(text);
    if text.width() <= columns {
        return text;
    }
    let tail = fitting(text.chars().rev(), columns / 3);
    let head = fitting(text.chars(), columns.saturating_sub(columns / 3 + 1));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// A piece of a file name. A name that is not safe as it stands gets a digest, which keeps it apart from names that
/// differ only in case or punctuation.
pub fn slug(name: &str) -> String {
    let safe = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let kept: String = name.to_ascii_lowercase().chars().filter(safe).take(40).collect();
    if kept == name { kept } else { format!("{kept}.{:012x}", Draw::named(0, &[name]).0 >> 16) }
}

/// The pieces of a sentence that quotes names in backticks, each with whether it is such a name. Backticks that do not
/// pair up around something stay as text.
pub fn quoted_pieces(text: &str) -> Vec<(&str, bool)> {
    let pieces: Vec<(&str, bool)> = text.split('`').zip([false, true].into_iter().cycle()).collect();
    if pieces.len() % 2 == 1 && !text.contains("``") { pieces } else { vec![(text, false)] }
}

pub fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// `1 queue`, `1,200 queues`.
pub fn counted(count: f64, noun: &str) -> String {
    format!("{} {noun}{}", whole(count), if count > 0.0 && count < 1.5 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: &[String]) -> String {
    match items {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The same, with a count in place of the later items of a long list.
pub fn first_few(mut items: Vec<String>) -> String {
    const NAMED: usize = 4;
    if items.len() > NAMED + 1 {
        let rest = items.split_off(NAMED).len();
        items.push(format!("{rest} more"));
    }
    listed(&items)
}

/// A clause as a sentence.
pub fn sentence(clause: &str) -> String {
    format!("{}.", capitalised(clause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_counts_columns_and_keeps_both_ends() {
        assert_eq!(clip("orders", 6), "orders");
        assert_eq!(clip("orders.europe.17", 10), "orders….17");
        assert_eq!(clip("订单支付回调队列", 10), "订单支…列");
    }

    #[test]
    fn slugs_are_safe_and_distinct() {
        let long = "q".repeat(300);
        let names = ["pay", "Pay", "../../up", ".._.._up", "up", "订单", "支付", "", &long, &long[1..]];
        let slugs: std::collections::BTreeSet<String> = names.into_iter().map(slug).collect();
        assert_eq!(slugs.len(), names.len());
        assert!(slugs.contains("pay"));
        assert!(slugs.iter().all(|slug| slug.len() < 60 && slug.is_ascii() && !slug.contains(['/', '\\'])));
    }
}
