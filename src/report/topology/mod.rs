//! A drawing of who sends what to whom, with the counts of one variant.

mod graph;
mod layout;

use maud::{Markup, html};

use super::svg::{Drawing, Heading, INK, MARGIN, MUTED, Pen};
use super::text::{clip, printable};
use crate::base::units::Unit;
use crate::results::Outcome;
use graph::{Graph, Kind, Link, Node};
use layout::{Layout, Route, Slot};

const NODE_WIDTH: i32 = 166;
const NODE_HEIGHT: i32 = 92;
const COLUMN_GAP: i32 = 42;
const ROW_PITCH: f64 = 112.0;
const LEAST_WIDTH: i32 = 1040;
const NAMED: &str = "#d98200";

const LINKS: [(Link, &str, Pen); 5] = [
    (Link::Messages, "messages", Pen::NEUTRAL),
    (Link::Calls, "calls", Pen { colour: 0x009e73, dashes: None }),
    (Link::DeadLetters, "dead letters", Pen { colour: 0xd55e00, dashes: Some("6 4") }),
    (Link::Retries, "retries", Pen { colour: 0x0072b2, dashes: Some("2 3") }),
    (Link::Replays, "replays", Pen { colour: 0xcc79a7, dashes: Some("8 3 2 3") }),
];

/// Its width and height, and its shapes.
fn body(graph: &Graph, layout: &Layout) -> ((i32, i32), Markup) {
    let content = layout.columns as i32 * (NODE_WIDTH + COLUMN_GAP) - COLUMN_GAP;
    let width = LEAST_WIDTH.max(content + 2 * MARGIN);
    let shapes = html! {
        g transform={ "translate(" ((width - content) / 2) " 0)" } {
            @for route in &layout.routes { (draw_route(route)) }
            @for (node, &slot) in graph.nodes.iter().zip(&layout.nodes) { (draw_node(node, slot)) }
        }
    };
    ((width, (layout.rows * ROW_PITCH) as i32 + 10), shapes)
}

/// With no title or legend, for a page that has little room.
pub fn bare(outcome: &Outcome) -> Markup {
    let graph = Graph::of(outcome);
    let ((width, height), shapes) = body(&graph, &Layout::of(&graph));
    html! {
        svg viewBox={ "0 -10 " (width) " " (height) } role="group" aria-label="Topology" font-size="13" fill=(INK) { (shapes) }
    }
}

pub fn draw(outcome: &Outcome) -> Drawing {
    let graph = Graph::of(outcome);
    let layout = Layout::of(&graph);
    let (size, body) = body(&graph, &layout);
    let mut note = String::from("Counts cover the whole run.");
    if graph.nodes.iter().any(|node| node.is_named) {
        note += " An orange border marks a part that a finding names.";
    }
    if graph.hidden > 0 {
        let hidden = Unit::Count.show(graph.hidden as f64);
        note += &format!(" Of the quieter parts, {hidden} are left out.");
    }
    let used = LINKS.iter().filter(|(link, ..)| layout.routes.iter().any(|route| route.link == *link));
    let heading = Heading {
        title: &format!("Topology of {}", outcome.name),
        note: &note,
        legend: used.map(|&(_, label, pen)| (label, pen)).collect(),
    };
    Drawing { stem: "topology".into(), title: heading.title.into(), readings: None, svg: heading.above(size, body) }
}

/// The paths of the results of the parts that are drawn.
pub fn parts(outcome: &Outcome) -> Vec<crate::base::path::Path> {
    Graph::of(outcome).nodes.into_iter().map(|node| node.path).collect()
}

/// The middle of a slot's left side.
fn anchor(slot: Slot) -> (i32, i32) {
    (slot.column as i32 * (NODE_WIDTH + COLUMN_GAP), (slot.row * ROW_PITCH) as i32)
}

fn draw_node(node: &Node, slot: Slot) -> Markup {
    let (x, y) = anchor(slot);
    let (fill, stroke) = match node.kind {
        Kind::Producer | Kind::Consumer => ("#f4f6f9", "#98a2b1"),
        Kind::Exchange => ("#f6f1fa", "#a58cc0"),
        Kind::Queue => ("#eaf4fb", "#5aa2cf"),
        Kind::Service => ("#e9f7f2", "#4db596"),
    };
    html! {
        g data-part=(printable(&node.path.to_string())) transform={ "translate(" (x) " " (y - NODE_HEIGHT / 2) ")" } {
            title { (printable(&node.name)) }
            rect width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="8" fill=(fill)
                stroke=(if node.is_named { NAMED } else { stroke }) stroke-width=(if node.is_named { 2 } else { 1 }) {}
            text x="10" y="17" font-size="10.5" fill=(MUTED) { (clip(&node.role, 26)) }
            text x="10" y="34" font-weight="600" { (clip(&node.name, 19)) }
            @for (fact, y) in node.facts.iter().zip([52, 67, 82]) {
                text.fact x="10" y=(y) font-size="11.5" { (fact) }
            }
        }
    }
}

fn draw_route(route: &Route) -> Markup {
    let pen = LINKS.iter().find(|(link, ..)| *link == route.link).map_or(Pen::NEUTRAL, |entry| entry.2);
    // Links of different kinds, and the two ways of a loop, leave a node at different heights.
    let offset = match route.link {
        Link::Messages | Link::Calls => 0,
        Link::Retries => 12,
        Link::Replays => -28,
        Link::DeadLetters => 32,
    } + if route.backwards { 10 } else { 0 };
    let mut stops: Vec<(i32, i32)> = route.slots.iter().map(|&slot| anchor(slot)).collect();
    for end in [0, stops.len() - 1] {
        stops[end].1 += offset;
    }
    let (first, last) = (stops[0], stops[stops.len() - 1]);
    let mut path = format!("M{} {}", first.0 + NODE_WIDTH, first.1);
    for pair in stops.windows(2) {
        let ((from_x, from_y), (to_x, to_y)) = (pair[0], pair[1]);
        let middle = to_x - COLUMN_GAP / 2;
        path += &format!("H{}C{middle} {from_y} {middle} {to_y} {} {to_y}", from_x + NODE_WIDTH + 6, to_x - 6);
    }
    let head = if route.backwards {
        format!("M{} {}l8 -4v8z", first.0 + NODE_WIDTH, first.1)
    } else {
        format!("M{} {}l-8 -4v8z", last.0, last.1)
    };
    html! {
        path d={ (path) "h6" } fill="none" stroke=(pen.css()) stroke-width="1.5" stroke-dasharray=[pen.dashes] {}
        path d=(head) fill=(pen.css()) {}
    }
}
