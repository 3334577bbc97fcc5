// Opens pages in Chromium and prints what each shows and what is wrong with it: browser.mjs BASE PATH...
// With SCREENSHOTS set to a folder, it also saves each page at desktop and phone width.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [base, ...paths] = process.argv.slice(2);
const onPath = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
  .find(existsSync);
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? onPath,
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage();

let faults = [];
page.on("console", (message) => message.type() === "error" && faults.push(`console: ${message.text()}`));
page.on("request", (request) => request.url().startsWith(base) || faults.push(`outside request: ${request.url()}`));

const pages = {};
for (const [index, path] of paths.entries()) {
  faults = [];
  await page.goto(base + path);
  for (const width of [390, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
      faults.push(`overflows ${width}px`);
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${index}-${width}.png`), fullPage: true });
  }
  const seen = [...faults];
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ preload: false, resultTypes: ["violations"] }));
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  pages[path] = {
    text: await page.locator("body").innerText(),
    charts: await page.locator("svg.chart").count(),
    injected: await page.locator("script, img, #injected").count(),
    faults: [...seen, ...serious.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)],
  };
}
await browser.close();
console.log(JSON.stringify(pages));
