// The controls for one table of the scenario.

import { box, keepingFocus, make } from "./dom.js";

/** @import { Change, Control } from "./server.js" */
/** @typedef {(path: string, value: string) => void} Setter */

/** A number and its unit, as in 300/s, 20ms or 5%. */
const QUANTITY = /^(\d+(?:\.\d+)?)\s*([a-zA-Z%/]*)$/;
/** Each slider keeps its range, or it would grow whenever it is dragged to its end. @type {Map<string, number>} */
const ranges = new Map();
let isUnfolded = false;
/** New controls would lose the text that is not yet entered. */
let isTyping = false;

/**
 * A round step that gives a slider about a hundred places.
 * @param {number} range
 */
export const stepFor = range => 10 ** Math.floor(Math.log10(range / 30));

/**
 * @param {Control} control
 * @param {HTMLInputElement} field
 * @param {Setter} set
 */
function slider(control, field, set) {
  const [, digits, unit = ""] = QUANTITY.exec(control.value ?? control.default ?? "") ?? [];
  const value = Number(digits);
  const key = `${control.path} ${unit}`;
  if (!digits || control.label === "seed" || (value === 0 && !unit && !ranges.has(key))) return [];
  // After a typo such as 20000, the range would be too coarse for the value.
  if (value > 0 && value < stepFor(ranges.get(key) ?? 0)) ranges.delete(key);
  const range = Math.max(value, ranges.get(key) ?? (unit === "%" ? 100 : Math.max(4 * value, unit ? 0 : 10) || 10));
  ranges.set(key, range);
  const step = unit || digits.includes(".") ? stepFor(range) : Math.max(1, stepFor(range));
  const input = make("input", { type: "range", id: `drag ${control.path}`, max: `${range}`, step: `${step}`, value: digits });
  input.ariaLabel = `Drag ${control.label}`;
  input.oninput = () => set(control.path, field.value = input.value + unit);
  return [input];
}

/**
 * @param {Control} control
 * @param {Change[]} changes
 * @param {Setter} set
 */
function row(control, changes, set) {
  const id = `set ${control.path}`;
  const value = control.value ?? "";
  const choices = control.choices.length || !["true", "false"].includes(value || (control.default ?? "")) ? control.choices : ["true", "false"];
  const text = make("input", { id, value, placeholder: control.default ?? "", spellcheck: false });
  // A key with choices may also take other values, such as a share for `jitter`.
  const list = make("datalist", { id: `choices ${control.path}` }, ...choices.map(choice => new Option(choice)));
  if (choices.length) text.setAttribute("list", list.id);
  text.oninput = () => { isTyping = true; };
  text.onblur = () => { isTyping = false; };
  text.onchange = () => {
    isTyping = false;
    set(control.path, text.value.trim());
  };
  const className = changes.some(([path]) => path === control.path) ? "control changed" : "control";
  const help = control.help ? [make("p", { className: "note", title: control.help }, control.help.replaceAll("`", ""))] : [];
  return make("div", { className }, make("label", { htmlFor: id }, control.label), text, list, ...slider(control, text, set), ...help);
}

/**
 * The keys that the scenario sets come first, and the others fold away.
 * @param {Control[]} controls
 * @param {Change[]} changes
 * @param {Setter} set
 */
export function showControls(controls, changes, set) {
  if (isTyping) return;
  /** @param {boolean} isWritten */
  const rows = isWritten => controls.filter(it => (it.value !== null) === isWritten).map(it => row(it, changes, set));
  const written = rows(true);
  const more = make("details", { open: isUnfolded || !written.length }, make("summary", { id: "more" }, "More settings"), ...rows(false));
  more.ontoggle = () => { if (written.length) isUnfolded = more.open; };
  keepingFocus(() => box("controls").replaceChildren(...written, more));
}
