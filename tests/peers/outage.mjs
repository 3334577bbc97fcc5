// One page is open when the store goes down, and another is opened then: outage.mjs BASE
// It prints "stop" and "start" for the store.
import assert from "node:assert/strict";
import { accessibilityFaults, open } from "./chromium.mjs";

const [base] = process.argv.slice(2);
const { browser, page } = await open(base);
const notice = (tab) => tab.getByRole("alert").filter({ hasText: "Ingest goes on" });

await page.goto(base);
console.log("stop");
await notice(page).waitFor();
assert.match(await page.locator("#top-problems").innerText(), /Server crashed/);

const later = await page.context().newPage();
assert.equal((await later.goto(`${base}/problems?service=notes`)).status(), 503);
await notice(later).waitFor();
assert.equal(await later.getByRole("link", { name: "Hosts" }).getAttribute("href"), "/hosts?service=notes");
assert.deepEqual(await accessibilityFaults(later), []);

console.log("start");
await later.getByText("Server crashed").waitFor();
assert.equal(await later.locator("h1").innerText(), "Problems");
await notice(page).waitFor({ state: "detached" });
await browser.close();
