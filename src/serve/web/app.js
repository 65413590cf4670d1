// The workbench: keeps the user's changes, asks the server about them, and shows its answers.

import { showControls } from "./controls.js";
import { box, download, fillSelect, find, keepingFocus, make } from "./dom.js";
import { ask, state } from "./server.js";
import { connect, forgetMoment, here, narrower, showEvents, written } from "./time.js";

/** @import { Change, Offer, Problem, Span, View } from "./server.js" */

const POLL_MS = 300;
/** @type {string[]} */
let parts = [];
/** @type {Offer[]} */
let offered = [];
/** The serial of the run or fix that the page waits for, or 0. */
let awaited = 0;
let opened = 0;
/** A control that is replaced under the pointer would end the drag. */
let isDragging = false;

/** Why the results are from before the last change. Only a new run clears it. @type {Problem | undefined} */
let failure;

/** @param {Problem | undefined} problem */
function showProblem(problem = failure) {
  box("problem").hidden = !problem;
  box("problem").textContent = problem?.text ?? "";
  for (const line of box("source").querySelectorAll(".wrong")) line.className = "";
  const line = box("source").children[(problem?.line ?? 0) - 1];
  if (line instanceof HTMLElement) {
    line.className = "wrong";
    box("source").scrollTop = line.offsetTop - 60;
  }
}

/** Shows the file and the controls, which need no run. */
async function open() {
  const serial = ++opened;
  const answer = await ask("open");
  if (serial !== opened) return;
  if (answer.text !== undefined && answer.version !== state.version) {
    box("source").replaceChildren(...answer.text.trimEnd().split(/\r?\n/).map(line => make("li", {}, line || " ")));
  }
  state.version = answer.version ?? "";
  box("title").textContent = document.title = answer.title ?? "queuelab";
  box("command").textContent = answer.command ?? "";
  showProblem(answer.problem);
  if (answer.variants) fillSelect("variant", [...new Set([...answer.variants, state.variant])], state.variant);
  if (answer.parts && answer.controls) {
    parts = answer.parts;
    if (!parts.includes(state.part)) return choose(parts.find(part => part.startsWith("consumer.")) ?? parts[0]);
    fillSelect("part", parts, state.part);
    if (!isDragging) showControls(answer.controls, state.changes, (path, value) => change([[path, value]]));
  }
  if (answer.timeline && !isDragging) {
    offered = answer.timeline.offered;
    fillSelect("offered", offered.map(offer => offer.label), find("offered", HTMLSelectElement).value);
    showEvents(answer.timeline.events, (path, at) => {
      state.part = path;
      change([[`${path}.at`, at]]);
    });
  }
}

/**
 * @param {string} part
 * @returns {Promise<void>}
 */
function choose(part) {
  state.part = part;
  connectTopology();
  return open();
}

function connectTopology() {
  for (const node of box("topology").querySelectorAll("[data-part]")) {
    // The results of a topic are under `queue`.
    const path = node.getAttribute("data-part") ?? "";
    const part = [path, path.replace(/^queue\./, "topic.")].find(it => parts.includes(it));
    if (!part || !(node instanceof SVGElement)) continue;
    Object.assign(node, { id: `pick ${part}`, tabIndex: 0, role: "button", ariaLabel: part, ariaPressed: String(part === state.part) });
    node.onclick = () => choose(part);
    node.onkeydown = event => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose(part);
    };
  }
}

/** @param {Partial<View> & { problem?: Problem }} view */
function show(view) {
  if (view.problem) showProblem(view.problem);
  if (!view.span || !view.frames) return;
  const { span, frames } = view;
  keepingFocus(() => {
    // The server has escaped these, with the code that writes reports.
    for (const id of /** @type {const} */ (["verdict", "topology", "charts", "findings", "expectations"])) box(id).innerHTML = view[id] ?? "";
    connectTopology();
    connect(span, frames, zoom);
  });
}

/** @param {?Span} span */
async function zoom(span) {
  state.zoom = span;
  const view = await ask("view");
  if (view.span && span === state.zoom) show(view);
}

/**
 * Starts a run or a fix, which cancels the one before it. Gives nothing if a later one has done the same.
 * @template {"run" | "fix"} A
 * @param {A} action
 */
async function work(action) {
  const serial = awaited = ++state.serial;
  box("results").ariaBusy = "true";
  const answer = await ask(action);
  if (serial !== state.serial) return undefined;
  finishWork();
  return answer;
}

function finishWork() {
  awaited = 0;
  box("work").hidden = true;
  box("results").ariaBusy = "false";
}

async function refresh() {
  box("remedies").hidden = true;
  box("results").className = "stale";
  keepingFocus(() => box("changes").replaceChildren(...state.changes.map(([path, value], index) => {
    const undo = make("button", { id: `undo ${index}`, ariaLabel: `Undo ${path}`, onclick: () => change([[path, ""]]) }, "Undo");
    return make("li", {}, make("code", {}, `${path} = ${value}`), undo);
  })));
  failure = undefined;
  const span = state.zoom;
  const [view] = await Promise.all([work("run"), open()]);
  if (!view) return;
  failure = view.problem;
  if (view.span) box("results").className = "";
  show(view);
  if (span !== state.zoom) zoom(state.zoom);
}

/** An empty value takes a change back. @param {Change[]} changes */
function change(changes) {
  for (const [path, value] of changes) {
    state.changes = state.changes.filter(([old]) => old !== path && !old.startsWith(`${path}.`));
    if (value) state.changes.push([path, value]);
  }
  box("saved").textContent = "";
  refresh();
}

async function findFix() {
  if (awaited) await refresh();
  box("remedies").hidden = false;
  box("remedies").replaceChildren(make("p", {}, "Trying remedies…"));
  box("remedies").scrollIntoView({ block: "nearest" });
  const answer = await work("fix");
  if (!answer) return;
  showProblem(answer.problem);
  box("remedies").hidden = !answer.remedies;
  box("remedies").replaceChildren(make("p", {}, make("b", {}, answer.summary ?? "")), ...(answer.remedies ?? []).map(remedy => {
    const apply = make("button", { ariaLabel: `Apply: ${remedy.title}`, onclick: () => {
      box("verdict").focus();
      change(remedy.changes);
    } }, "Apply");
    return make("p", {}, apply, make("b", {}, `${remedy.title}. `), remedy.text, make("br"), make("code", {}, remedy.options));
  }));
}

function addEvent() {
  const offer = offered[find("offered", HTMLSelectElement).selectedIndex];
  if (!offer) return;
  let path = `event.${offer.name}`;
  for (let number = 2; parts.includes(path); number++) path = `event.${offer.name}${number}`;
  state.part = path;
  change([[path, `{ at = "${written(here())}", ${offer.keys} }`]]);
}

/** @param {Event} event */
async function save(event) {
  event.preventDefault();
  state.name = find("name", HTMLInputElement).value.trim();
  const sent = [...state.changes];
  const { text, problem } = await ask("save");
  box("saved").textContent = problem?.text ?? (state.example ? "The scenario was downloaded, with your variant." : `Saved as the variant ${state.name}.`);
  if (text === undefined) return;
  if (state.example) return download(`${state.example}.toml`, text);
  Object.assign(state, { variant: state.name, changes: state.changes.filter(it => !sent.includes(it)) });
  refresh();
}

/** Shows progress, and notices when the file changes on disk. */
async function poll() {
  const [known, serial] = [state.version, awaited];
  await new Promise(resolve => setTimeout(resolve, POLL_MS));
  const { version, progress, problem } = await ask("status");
  if (problem) showProblem(problem);
  if (awaited && awaited === serial) {
    box("work").hidden = false;
    find("progress", HTMLProgressElement).value = progress ?? 0;
  }
  if (version !== undefined && version !== known && known === state.version) refresh();
  poll();
}

function start() {
  box("workbench").hidden = false;
  box("back").hidden = !state.example;
  box("part").onchange = () => choose(find("part", HTMLSelectElement).value);
  box("variant").onchange = () => {
    state.variant = find("variant", HTMLSelectElement).value;
    refresh();
  };
  box("pin").onclick = async () => show(await ask("pin"));
  box("fix").onclick = findFix;
  box("download").onclick = async () => {
    const { text, problem } = await ask("report");
    if (text) download("report.html", text); else showProblem(problem);
  };
  box("cancel").onclick = () => {
    state.serial++;
    ask("cancel");
    finishWork();
    box("remedies").hidden = true;
    if (box("results").className) failure = { text: "The run was stopped, so the results below are from before your last change." };
    showProblem(failure);
  };
  box("zoom-in").onclick = () => zoom(narrower());
  box("zoom-out").onclick = () => {
    forgetMoment();
    zoom(null);
  };
  box("add").onclick = addEvent;
  box("save").onsubmit = save;
  addEventListener("pointerdown", event => { isDragging = event.target instanceof HTMLInputElement && event.target.type === "range"; });
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, () => {
      if (isDragging) setTimeout(open);
      isDragging = false;
    });
  }
  addEventListener("beforeunload", event => { if (state.changes.length) event.preventDefault(); });
  addEventListener("pagehide", () => navigator.sendBeacon("cancel", new Blob([JSON.stringify(state)], { type: "application/json" })));
  refresh();
  poll();
}

const { examples = [] } = await ask("examples");
if (!examples.length) state.example = "";
if (examples.length && !state.example) {
  box("chooser").hidden = false;
  box("examples").append(...examples.map(it => make("li", {}, make("a", { href: `?example=${it.name}` }, it.symptom))));
} else {
  start();
}
