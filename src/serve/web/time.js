// The cursor and the zoom that the charts and the topology share, and the events on the time axis.

import { stepFor } from "./controls.js";
import { box, find, keepingFocus, make, makeShape } from "./dom.js";

/** @import { Frame, Span, Timeline } from "./server.js" */
/** @typedef {{ at: number[], labels: string[], lines: { label: string, values: string[] }[] }} Readings */

const BAR_WIDTH = 146;
const cursor = find("cursor", HTMLInputElement);
/** @type {Span} */
let span = [0, 1];
/** @type {Frame[]} */
let frames = [];
/** In seconds, or null for the whole run. @type {?number} */
let moment = null;
/** Each moves one chart's cursor to a share of the span. @type {((share: number) => void)[]} */
let followers = [];

/** The time for a new event or a zoom. */
export const here = () => Number((moment ?? (span[0] + span[1]) / 2).toPrecision(4));

const labelAdd = () => { box("add").textContent = `Add event at ${written(here())}`; };

/** The next topology then shows the totals of the run again. */
export function forgetMoment() {
  moment = null;
  box("moment").textContent = "The whole run";
}

/** A span half as long, around the cursor. @returns {Span} */
export function narrower() {
  const length = (span[1] - span[0]) / 2;
  const from = Math.min(Math.max(span[0], here() - length / 2), span[1] - length);
  return [from, from + length];
}

/** @param {number} time */
function moveTo(time) {
  moment = time;
  cursor.value = String(time);
  labelAdd();
  for (const follow of followers) follow((time - span[0]) / (span[1] - span[0]));
  const frame = frames.find(it => it.time >= time) ?? frames.at(-1);
  if (!frame) return;
  box("moment").textContent = cursor.ariaValueText = `At ${frame.label}`;
  for (const node of box("topology").querySelectorAll("[data-part]")) {
    const part = frame.parts[node.getAttribute("data-part") ?? ""];
    if (!part?.lines.length) continue;
    for (const old of node.querySelectorAll(".fact")) old.remove();
    part.lines.forEach((line, row) => {
      node.appendChild(makeShape("text", { class: "fact", x: 10, y: 52 + 15 * row, "font-size": 12.5 })).textContent = line;
    });
    let x = 10;
    for (const [fill, share] of part.bar) {
      node.append(makeShape("rect", { class: "fact", x, y: 75, width: BAR_WIDTH * share, height: 9, fill }));
      x += BAR_WIDTH * share;
    }
  }
}
cursor.oninput = () => moveTo(cursor.valueAsNumber);

/**
 * @param {SVGRectElement} plot
 * @param {(zoom: Span) => void} zoomTo
 */
function connectPlot(plot, zoomTo) {
  const [width, height] = [plot.width.baseVal.value, plot.height.baseVal.value];
  const [line, band] = [makeShape("rect", { class: "cursor", height }), makeShape("rect", { class: "cursor span", height })];
  plot.after(line, band);
  followers.push(share => {
    line.setAttribute("x", String(width * share));
    line.setAttribute("width", share >= 0 && share <= 1 ? "1.5" : "0");
  });
  /** @param {PointerEvent} event */
  const shareAt = event => {
    const bounds = plot.getBoundingClientRect();
    return Math.min(1, Math.max(0, (event.clientX - bounds.left) / bounds.width));
  };
  /** @param {number} share */
  const timeAt = share => span[0] + share * (span[1] - span[0]);
  /** Where a drag began. @type {?number} */
  let start = null;
  plot.onpointerdown = event => {
    start = shareAt(event);
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = event => {
    const share = shareAt(event);
    moveTo(timeAt(share));
    band.setAttribute("x", String(width * Math.min(share, start ?? share)));
    band.setAttribute("width", String(width * Math.abs(share - (start ?? share))));
  };
  plot.onpointerup = event => {
    const ends = [start ?? shareAt(event), shareAt(event)];
    if (Math.abs(ends[0] - ends[1]) > 0.01) zoomTo([timeAt(Math.min(...ends)), timeAt(Math.max(...ends))]);
  };
  plot.onlostpointercapture = () => { start = null; };
}

/** Writes a chart's values at the cursor beneath it. @param {Element} figure */
function connectCaption(figure) {
  /** @type {Readings[]} */
  const panels = JSON.parse(figure.getAttribute("data-readings") ?? "[]");
  const titles = [...figure.querySelectorAll(".plot")].map(plot => plot.parentElement?.querySelector(":scope > text")?.firstChild?.textContent);
  const caption = figure.appendChild(make("figcaption"));
  followers.push(share => {
    caption.textContent = panels.map(({ at, lines }, panel) => {
      const stop = at.reduce((best, place, next) => Math.abs(place - 1e4 * share) < Math.abs(at[best] - 1e4 * share) ? next : best, 0);
      const known = lines.filter(line => line.values[stop] && line.values[stop] !== "0%");
      return `${titles[panel]}: ${known.map(line => `${line.label} ${line.values[stop]}`.trim()).join(", ")}`;
    }).join(" · ");
  });
}

/**
 * Call this after new charts and a new topology are on the page.
 * @param {Span} shown
 * @param {Frame[]} states
 * @param {(zoom: Span) => void} zoomTo
 */
export function connect(shown, states, zoomTo) {
  [span, frames, followers] = [shown, states, []];
  for (const track of box("tracks").querySelectorAll("input")) fit(track);
  cursor.value = String(moment ?? span[0]);
  for (const plot of box("charts").querySelectorAll(".plot")) if (plot instanceof SVGRectElement) connectPlot(plot, zoomTo);
  box("charts").querySelectorAll("figure").forEach(connectCaption);
  labelAdd();
  if (moment !== null) moveTo(moment);
}

/** Gives a track the span of the charts. An event outside it cannot be dragged. @param {HTMLInputElement} track */
function fit(track) {
  const step = stepFor(span[1] - span[0]) / 2;
  Object.assign(track, { min: Math.floor(span[0] / step) * step, max: span[1], step });
  if (!track.dataset.at) return;
  track.value = track.dataset.at;
  track.disabled = Number(track.dataset.at) < span[0] || Number(track.dataset.at) > span[1];
}

/** A time as a scenario writes it. @param {number} seconds */
export const written = seconds => `${Number(seconds.toPrecision(6))}s`;

/**
 * @param {Timeline["events"]} events
 * @param {(path: string, at: string) => void} move
 */
export function showEvents(events, move) {
  const track = (/** @type {Timeline["events"][number]} */ event) => {
    const input = make("input", { type: "range", id: `move ${event.path}`, ariaLabel: `Start of the event ${event.name}` });
    input.dataset.at = String(event.at);
    fit(input);
    input.oninput = () => {
      input.dataset.at = input.value;
      move(event.path, written(input.valueAsNumber));
    };
    return make("label", { title: event.name }, make("span", {}, event.name), input);
  };
  keepingFocus(() => box("events").replaceChildren(...events.map(track)));
}
