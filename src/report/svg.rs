//! What charts and topology drawings share: the frame, the palette and the legend.

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

use super::text::clip;

pub const MARGIN: i32 = 20;
pub const INK: &str = "#1c2430";
pub const MUTED: &str = "#5b6675";
pub const FONTS: &str = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Noto Sans', 'Liberation Sans', 'PingFang SC', \
                         'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif";

/// A picture that stands alone, with its own title and legend.
pub struct Drawing {
    /// Its file name, less the extension.
    pub stem: String,
    pub title: String,
    pub svg: Markup,
    /// What the page reads out under the pointer, as JSON.
    pub readings: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pen {
    /// As `0xRRGGBB`.
    pub colour: u32,
    /// An SVG dash array.
    pub dashes: Option<&'static str>,
}

impl Pen {
    pub const NEUTRAL: Self = Self { colour: 0x5b6675, dashes: None };
    pub const LIMIT: Self = Self { colour: 0x1c2430, dashes: Some("4 4") };

    /// Okabe and Ito's colour-blind-safe palette, less its faint yellow. Dashes tell the later rounds apart.
    pub fn nth(index: usize) -> Self {
        const COLOURS: [u32; 7] = [0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00, 0x222222];
        const DASHES: [Option<&str>; 3] = [None, Some("7 4"), Some("1 4")];
        // Each round starts one colour later, so that the eighth variant does not look like the first.
        let round = index / COLOURS.len();
        Self { colour: COLOURS[(index + round) % COLOURS.len()], dashes: DASHES[round % DASHES.len()] }
    }

    pub fn css(self) -> String {
        format!("#{:06x}", self.colour)
    }

    /// A short stroke of this pen.
    pub fn sample(self, x: i32, y: i32) -> Markup {
        let stroke = format!("M{x} {y}h20");
        html! { path d=(stroke) stroke=(self.css()) stroke-width="3" stroke-dasharray=[self.dashes] {} }
    }
}

/// A generous guess, as the reader's font is unknown.
pub fn text_width(text: &str, font_size: i32) -> i32 {
    text.width() as i32 * font_size * 59 / 100
}

/// The lines in which a text fits a drawing of this width.
fn wrapped(text: &str, width: i32, font_size: i32) -> Vec<String> {
    let columns = ((width - 2 * MARGIN) * 100 / (font_size * 57)) as usize;
    let mut lines = Vec::<String>::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < columns => *line += &format!(" {word}"),
            _ => lines.push(clip(word, columns)),
        }
    }
    lines
}

/// A title, a line of explanation and a legend.
pub struct Heading<'a> {
    pub title: &'a str,
    pub note: &'a str,
    pub legend: Vec<(&'a str, Pen)>,
}

impl Heading<'_> {
    /// A whole SVG document, with this heading above a body of the given size.
    pub fn above(&self, (width, body_height): (i32, i32), body: Markup) -> Markup {
        let (titles, notes) = (wrapped(&clip(self.title, 200), width, 17), wrapped(&clip(self.note, 400), width, 12));
        let note_y = 8 + 22 * titles.len() as i32;
        let (mut x, mut y) = (MARGIN, note_y + 18 * notes.len() as i32 + if self.legend.is_empty() { 4 } else { 26 });
        let mut keys = Vec::new();
        for (label, pen) in &self.legend {
            let label = clip(label, 64.min((width as usize - 70) / 8));
            let length = 44 + text_width(&label, 13);
            if x + length > width {
                (x, y) = (MARGIN, y + 20);
            }
            keys.push(html! { (pen.sample(x, y - 4)) text x=(x + 26) y=(y) { (label) } });
            x += length;
        }
        let height = y + 12 + body_height;
        let title = clip(self.title, 90);
        html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) }
                role="img" aria-label=(title) font-family=(FONTS) font-size="13" fill=(INK) {
                rect width=(width) height=(height) fill="#fff" {}
                @for (row, line) in (0..).zip(&titles) { text x=(MARGIN) y=(30 + 22 * row) font-size="17" font-weight="600" { (line) } }
                @for (row, line) in (0..).zip(&notes) { text x=(MARGIN) y=(note_y + 20 + 18 * row) fill=(MUTED) { (line) } }
                @for key in keys { (key) }
                g transform={ "translate(0 " (y + 12) ")" } { (body) }
            }
        }
    }
}
