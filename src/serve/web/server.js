// Talks to the server, and describes its answers.

/** @typedef {[path: string, value: string]} Change */
/** @typedef {[from: number, to: number]} Span In seconds. */
/** @typedef {{ text: string, line?: number }} Problem */
/** @typedef {{ path: string, label: string, help: string, value: ?string, default: ?string, choices: string[] }} Control */
/** @typedef {{ label: string, name: string, keys: string }} Offer */
/** @typedef {{ duration: number, events: { name: string, path: string, at: number }[], offered: Offer[] }} Timeline */
/** @typedef {{ time: number, label: string, parts: Record<string, { lines: string[], bar: [string, number][] }> }} Frame */
/** @typedef {{ verdict: string, findings: string, expectations: string, charts: string, topology: string, span: Span, frames: Frame[] }} View */
/** @typedef {{ title: string, text: string, options: string, changes: Change[] }} Remedy */
/**
 * @typedef {object} Answers
 * @property {{ examples: { name: string, symptom: string }[] }} examples
 * @property {{ version: string, progress: number }} status
 * @property {{ title: string, text: string, version: string, command: string, variants: string[], parts: string[],
 *   controls: Control[], timeline: Timeline }} open
 * @property {View} run
 * @property {View} view
 * @property {View} pin
 * @property {object} cancel
 * @property {{ summary: string, remedies: Remedy[] }} fix
 * @property {{ text: string }} save
 * @property {{ text: string }} report
 */

/** Every request carries all of this. */
export const state = {
  page: Math.floor(Math.random() * 2 ** 32),
  serial: 0,
  example: new URLSearchParams(location.search).get("example") ?? "",
  variant: "base",
  /** @type {Change[]} */
  changes: [],
  part: "",
  /** @type {?Span} */
  zoom: null,
  name: "",
  version: "",
};

/**
 * After a problem, or if later work has cancelled this, the answer lacks some or all of its parts.
 * @template {keyof Answers} A
 * @param {A} action
 * @returns {Promise<Partial<Answers[A]> & { problem?: Problem }>}
 */
export async function ask(action) {
  try {
    const response = await fetch(action, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(state) });
    return await response.json();
  } catch {
    const text = "The workbench does not answer. Start `queuelab serve` again, and open the address that it prints.";
    return Object.assign(/** @type {Partial<Answers[A]>} */ ({}), { problem: { text } });
  }
}
