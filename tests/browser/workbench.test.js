// Drives the workbench in a real Chromium. QUEUELAB names the binary, and CHROMIUM the browser.

import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { chromium } from "playwright-core";

const binary = resolve(process.env.QUEUELAB ?? "../../target/debug/queuelab");
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium" });
after(() => browser.close());

const SCENARIO = `# Keep this comment.
name = "<img src=x onerror=alert(1)>"
duration = "60s"
expect = ["total.latency.p99 < 1s"]

[queue.jobs]

[producer."<b>app</b>"]
to = "jobs"
rate = "100/s"   # and this one

[consumer.workers]
from = "jobs"
instances = 2
prefetch = 1
processing = { exponential = "25ms" }
`;

async function open(context, { text = SCENARIO, width = 1400 } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "workbench-"));
  const file = join(folder, "s.toml");
  if (text) writeFileSync(file, text);
  const server = spawn(binary, ["serve", ...(text ? ["s.toml"] : [])], { cwd: folder });
  const page = await browser.newPage({ viewport: { width, height: 900 } });
  const errors = [];
  page.on("pageerror", error => errors.push(error.message));
  page.on("console", message => message.type() === "error" && errors.push(message.text()));
  context.after(async () => {
    await page.close();
    server.kill();
    rmSync(folder, { recursive: true });
    assert.deepEqual(errors, []);
  });
  const [url] = await once(createInterface(server.stdout), "line");
  await page.goto(url);
  const settled = () => page.locator("#results[aria-busy=false]:not(.stale)").waitFor();
  const set = async (label, value) => {
    await page.getByLabel(label, { exact: true }).fill(value);
    await page.keyboard.press("Enter");
  };
  const says = (id, words) => page.locator(`#${id}`, { hasText: words }).waitFor();
  const shell = command => execSync(`${command} || true`, { cwd: folder, env: { PATH: `${dirname(binary)}:${process.env.PATH}` } }).toString();
  if (text) await settled();
  return { page, file, settled, set, says, shell };
}

const plain = text => text.replaceAll("`", "").replace(/\s+/g, " ");

test("a change gives the result of the command that the page shows", async context => {
  const { page, settled, set, says, shell } = await open(context);
  await says("verdict", "The target is missed");
  assert.equal(await page.locator("img, #topology b").count(), 0);
  await page.getByRole("button", { name: "consumer.workers" }).press("Enter");
  await set("instances", "4");
  await says("verdict", "The system keeps up");
  await page.getByLabel("Drag instances").press("ArrowRight");
  await says("command", "--set consumer.workers.instances=5");
  await settled();
  const printed = plain(shell(await page.locator("#command").innerText()));
  assert.ok(printed.includes(await page.locator("#verdict h2").innerText()), printed);
  for (const figure of await page.locator(".tiles b").allInnerTexts()) assert.ok(figure.endsWith("/s") || printed.includes(figure), figure);
  await says("charts", "baseline");
  const [report] = await Promise.all([page.waitForEvent("download"), page.locator("#download").click()]);
  assert.match(readFileSync(await report.path(), "utf8"), /--set consumer.workers.instances=5/);
});

test("a fix is applied with one click, and saved as a variant", async context => {
  const { page, file, settled, says, shell } = await open(context);
  await page.getByRole("button", { name: "Find a fix" }).click();
  await page.getByRole("button", { name: "Apply" }).first().click();
  await says("expectations", "1 of 1 expectation met");
  await page.locator("#name").fill("cured");
  await page.keyboard.press("Enter");
  await says("source", "[variant.cured]");
  await settled();
  assert.ok(readFileSync(file, "utf8").startsWith(SCENARIO));
  assert.ok(plain(shell("queuelab run s.toml --variant cured")).includes(await page.locator("#verdict h2").innerText()));
});

test("a broken file shows its line, and the page recovers when it is mended", async context => {
  const { page, file, settled, says } = await open(context);
  appendFileSync(file, "threds = 4\n");
  await says("problem", "did you mean `threads`");
  assert.equal(await page.locator("#source .wrong").innerText(), "threds = 4");
  writeFileSync(file, SCENARIO.replace("100/s", "10/s"));
  await says("verdict", "The system keeps up");
  await settled();
  assert.ok(await page.locator("#problem").isHidden());
});

test("the cursor, the zoom and the events share one time axis", async context => {
  const { page, settled, says } = await open(context);
  await page.locator("#cursor").fill("30");
  await says("topology", /\d ready.*% processing/s);
  assert.ok((await page.locator("figcaption").allInnerTexts()).every(Boolean));
  await page.locator("#offered").selectOption("Half of workers crash");
  await page.locator("#add").click();
  await says("command", 'at = "30s"');
  await settled();
  await page.getByLabel("Start of the event crash").fill("20");
  await says("findings", "from 20");
  await settled();
  await page.locator("#zoom-in").click();
  await page.locator("#cursor[min='15'][max='45']").waitFor();
  assert.ok((await page.locator("#charts figure").allTextContents()).every(text => !text.includes("50s")));
});

test("a long run shows progress, and the next change cancels it", async context => {
  const { page, settled, set, says } = await open(context, { text: SCENARIO.replace("instances = 2", "instances = 4") });
  await page.locator("#part").selectOption("run");
  await set("duration", "4d");
  await page.locator("#progress").waitFor();
  await set("duration", "90s");
  await says("command", "duration=90s");
  await settled();
  assert.equal(await page.locator("#cursor").getAttribute("max"), "90");
});

test("a refused run stays marked, and typing survives a rerun", async context => {
  const { page, settled, set, says } = await open(context);
  await page.getByLabel("instances", { exact: true }).fill("3");
  await page.getByLabel("prefetch", { exact: true }).selectText();
  await says("command", "instances=3");
  await settled();
  await page.keyboard.type("20");
  await page.keyboard.press("Enter");
  await says("changes", "prefetch = 20Undo");
  await page.locator("#part").selectOption("run");
  await set("duration", "5000h");
  await says("problem", "5 minutes");
  await page.locator("#part").selectOption("consumer.workers");
  await page.getByLabel("instances", { exact: true }).waitFor();
  assert.ok(await page.locator("#problem").isVisible());
});

test("with no file it offers symptoms, and it fits a narrow window", async context => {
  const { page, settled, says } = await open(context, { text: "", width: 390 });
  await page.getByRole("link", { name: "Deliveries soar" }).click();
  await settled();
  await says("command", "queuelab example requeue-spin");
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
});
