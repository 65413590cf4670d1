// Builds the page's elements. Text from a scenario only ever becomes text nodes.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`The page has no ${id}.`);
}

/** @param {string} id */
export const box = id => find(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
export function makeShape(tag, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, String(value));
  return shape;
}

/**
 * @param {string} id
 * @param {string[]} labels
 * @param {string} chosen
 */
export function fillSelect(id, labels, chosen) {
  find(id, HTMLSelectElement).replaceChildren(...labels.map(label => new Option(label, label, false, label === chosen)));
}

/**
 * Makes a change that replaces elements, and gives the focus back to the one with the same id.
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const old = document.activeElement;
  change();
  const now = old?.id ? document.getElementById(old.id) : null;
  if (now === old) return;
  now?.focus({ preventScroll: true });
  if (old instanceof HTMLInputElement && now instanceof HTMLInputElement && now.type === "text") {
    now.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
}

/**
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  make("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
