// Opens pages in Chromium and prints what each shows and what is wrong with it: browser.mjs BASE PATH...
// With SCREENSHOTS set to a folder, it also saves each page at desktop and phone width. SCHEME=dark turns that on.
import { join } from "node:path";
import { accessibilityFaults, open } from "./chromium.mjs";

const [base, ...paths] = process.argv.slice(2);
const { browser, page, faults } = await open(base);
await page.emulateMedia({ colorScheme: process.env.SCHEME ?? "light" });

const pages = {};
for (const [index, path] of paths.entries()) {
  await page.goto(base + path);
  await page.evaluate(() => document.getElementById("live")?.click());
  for (const width of [390, 1280]) {
    await page.setViewportSize({ width, height: 900 });
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth))
      faults.push(`overflows ${width}px`);
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${index}-${width}.png`), fullPage: true });
  }
  pages[path] = {
    text: (await page.locator("body").innerText()) + (await page.locator("textarea").allTextContents()),
    charts: await page.locator("svg.chart").count(),
    injected: await page.locator("body script, img, #injected").count(),
    faults: [...faults.splice(0), ...(await accessibilityFaults(page))],
  };
}
await browser.close();
console.log(JSON.stringify(pages));
