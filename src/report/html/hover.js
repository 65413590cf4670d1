// Reads out a chart's values under the pointer. Names are only ever set as text.
const readout = document.body.appendChild(document.createElement("div"));
const rule = document.body.appendChild(document.createElement("div"));
readout.className = "readout";
rule.className = "rule";
const hide = () => { readout.hidden = rule.hidden = true; };
/** @type {(parent: Element, tag: string, text: string) => HTMLElement} */
const add = (parent, tag, text) => parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
hide();
addEventListener("scroll", hide, true);
// Paper cannot be unfolded.
addEventListener("beforeprint", () => document.querySelectorAll(".fold, .findings details").forEach(it => it.setAttribute("open", "")));
for (const figure of document.querySelectorAll("figure[data-readings]")) {
  /** @type {{ at: number[], labels: string[], lines: { label: string, colour: string, variant: ?number, values: string[] }[] }[]} */
  const panels = JSON.parse(figure.getAttribute("data-readings") ?? "[]");
  figure.querySelectorAll(".plot").forEach((plot, index) => {
    const { at, labels, lines } = panels[index];
    if (!at.length || !(plot instanceof SVGElement)) return;
    plot.onpointerleave = hide;
    plot.onpointermove = event => {
      const box = plot.getBoundingClientRect();
      const x = (/** @type {number} */ stop) => box.left + box.width * at[stop] / 10000;
      const distance = (/** @type {number} */ stop) => Math.abs(x(stop) - event.clientX);
      const stop = at.reduce((best, _, next) => distance(next) < distance(best) ? next : best, 0);
      readout.replaceChildren();
      add(readout, "b", labels[stop]);
      for (const line of lines) {
        if (document.querySelector(`#show${line.variant}:not(:checked)`) || !line.values[stop]) continue;
        const row = add(readout, "p", "");
        add(row, "i", "").style.background = line.colour;
        add(row, "span", line.label);
        add(row, "b", line.values[stop]);
      }
      readout.hidden = rule.hidden = false;
      rule.style.cssText = `left:${x(stop)}px;top:${box.top}px;height:${box.height}px`;
      const fits = x(stop) + 14 + readout.offsetWidth < document.documentElement.clientWidth;
      readout.style.left = Math.max(0, fits ? x(stop) + 14 : x(stop) - 14 - readout.offsetWidth) + "px";
      readout.style.top = Math.max(0, Math.min(event.clientY + 12, innerHeight - readout.offsetHeight)) + "px";
    };
  });
}
