//! Bad input: what is wrong, where, and how to put it right.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// The largest input file that is read.
const FILE_BYTES_MAX: u64 = 64 << 20;
/// Longer lines are located but not echoed.
const ECHOED_LINE_MAX: usize = 400;
const MESSAGE_CHARS_MAX: usize = 600;

/// A text that the user supplied, and the name by which errors refer to it.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// The offsets of its line ends, found on first use.
    newlines: OnceLock<Vec<u32>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), newlines: OnceLock::new() })
    }

    /// Reads a file, or standard input for `-`, as UTF-8 or as the encoding that its byte order mark names.
    pub fn read(path: &std::path::Path) -> Result<Arc<Self>, Problem> {
        Self::read_as(path, encoding_rs::UTF_8)
    }

    /// The same for a format that has an encoding of its own.
    pub fn read_as(path: &std::path::Path, encoding: &'static encoding_rs::Encoding) -> Result<Arc<Self>, Problem> {
        use std::io::Read;
        let piped = path.as_os_str() == "-";
        let name = if piped { "standard input".into() } else { path.display().to_string() };
        let unreadable = |error: std::io::Error| Problem::new(format!("cannot read {name}: {error}"));
        let input: Box<dyn Read> =
            if piped { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path).map_err(unreadable)?) };
        let mut bytes = Vec::new();
        if input.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > FILE_BYTES_MAX {
            return Err(Problem::new(format!("{name} is larger than the limit of {} MiB", FILE_BYTES_MAX >> 20)));
        }
        let (text, _, malformed) = encoding.decode(&bytes);
        if malformed || text.contains('\0') {
            return Err(Problem::new(format!("{name} is not UTF-8 text")).help("save it with the UTF-8 encoding"));
        }
        // Some spreadsheets end lines with a carriage return alone.
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n").into() };
        Ok(Self::new(name, unfenced(&text).unwrap_or(text.into())))
    }
}

/// Text that was copied with its Markdown fence, without the fence and on the same lines.
fn unfenced(text: &str) -> Option<String> {
    let (above, rest) = text.split_once("```").filter(|(above, _)| above.trim().is_empty())?;
    Some(format!("{above}\n{}", rest.split_once('\n')?.1.trim_end().strip_suffix("```")?))
}

/// A stretch of a source.
#[derive(Clone, Debug)]
pub struct Origin {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl Origin {
    pub fn whole(source: &Arc<Source>) -> Self {
        Self { source: source.clone(), span: 0..source.text.len() }
    }

    /// The line on which it starts, counted from 1.
    pub fn line(&self) -> usize {
        let Source { text, newlines, .. } = &*self.source;
        let newlines = newlines.get_or_init(|| text.match_indices('\n').map(|(at, _)| at as u32).collect());
        newlines.partition_point(|&at| (at as usize) < self.span.start) + 1
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { origin: Some(self.clone()), ..Problem::new(message) }
    }
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub message: String,
    pub origin: Option<Origin>,
    /// The fix, then any context.
    pub hints: Vec<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), origin: None, hints: Vec::new() }
    }

    pub fn help(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Offers the known word that is nearest to a misspelt one, or else lists the known words.
    pub fn suggest<S: AsRef<str>>(self, word: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        let word: String = word.to_lowercase().chars().take(MESSAGE_CHARS_MAX).collect();
        let likeness = |known: &str| strsim::normalized_damerau_levenshtein(&word, &known.to_lowercase());
        let nearest = known.iter().map(|known| (likeness(known.as_ref()), known.as_ref())).rev();
        match nearest.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((likeness, nearest)) if likeness >= 0.55 => self.help(format!("did you mean `{nearest}`?")),
            Some(_) => {
                let listed: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
                self.help(format!("the choices are {}", listed.join(", ")))
            }
            None => self,
        }
    }

    /// The message with the line that it is about, coloured for a terminal.
    pub fn styled(&self) -> String {
        self.render(Level::ERROR, &Renderer::styled())
    }

    /// The same for something that is allowed but unwise, under the name of its lint.
    pub fn styled_warning(&self, name: &str) -> String {
        self.render(Level::WARNING.with_name(format!("warning[{name}]")), &Renderer::styled())
    }

    fn render(&self, level: Level<'static>, renderer: &Renderer) -> String {
        let mut group = Group::with_title(level.primary_title(shortened(&self.message)));
        if let Some(origin @ Origin { source, span }) = &self.origin {
            let text = &source.text;
            let start = text.floor_char_boundary(span.start);
            let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
            let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |newline| start + newline);
            let line = origin.line();
            group = if line_end - line_start > ECHOED_LINE_MAX {
                group.element(annotate_snippets::Origin::path(&source.name).line(line))
            } else {
                let marked = start - line_start..text.floor_char_boundary(span.end).clamp(start, line_end) - line_start;
                let snippet = Snippet::source(&text[line_start..line_end]).line_start(line).path(&source.name);
                group.element(snippet.annotation(AnnotationKind::Primary.span(marked)))
            };
        }
        renderer.render(&[group.elements(self.hints.iter().map(|hint| Level::HELP.message(shortened(hint))))])
    }
}

/// Messages quote users' text, which may be of any length and hold terminal control codes.
fn shortened(text: &str) -> String {
    let kept = text.chars().take(MESSAGE_CHARS_MAX).map(|c| if c.is_control() { ' ' } else { c });
    kept.chain(text.chars().nth(MESSAGE_CHARS_MAX).map(|_| '…')).collect()
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Level::ERROR, &Renderer::plain()))
    }
}

impl std::error::Error for Problem {}
