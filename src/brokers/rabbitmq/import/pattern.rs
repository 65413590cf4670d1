//! Policies' patterns are PCRE, which our regex library reads differently inside square brackets.

/// The same pattern, with the characters escaped that only the library treats as special in a class.
pub fn from_pcre(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    // The length of `out` at the first member of the class that is open.
    let mut class = None;
    while let Some(next) = rest.chars().next() {
        let posix = rest.starts_with("[:").then(|| rest.find(":]")).flatten().filter(|_| class.is_some());
        let length = match next {
            '\\' => rest.char_indices().nth(2).map_or(rest.len(), |(at, _)| at),
            '[' if class.is_none() && rest.starts_with("[^") => 2,
            _ => posix.map_or(next.len_utf8(), |end| end + 2),
        };
        match (next, class) {
            ('[', None) => class = Some(out.len() + length),
            (']', Some(first)) if first < out.len() => class = None,
            ('[' | ']' | '&' | '~', Some(_)) if posix.is_none() => out.push('\\'),
            ('-', Some(_)) if out.ends_with('-') => out.push('\\'),
            _ => {}
        }
        out += &rest[..length];
        rest = &rest[length..];
    }
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_class_changes() {
        for (theirs, ours) in
            [("^[^[]+", r"^[^\[]+"), ("[]a&&b]&", r"[\]a\&\&b]&"), (r"\[[[:alpha:]\]]", r"\[[[:alpha:]\]]")]
        {
            assert_eq!(super::from_pcre(theirs), ours);
        }
    }
}
