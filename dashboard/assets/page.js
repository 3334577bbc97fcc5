// Keeps a page current, shows its times in the viewer's zone, and copies text. Every page also works without it.
const EVERY_MS = 5000;
/** @type {(id: string) => HTMLElement | null} */
const byId = (id) => document.getElementById(id);

/** Each time keeps its precision, and its title keeps UTC.
 * @param {Document} page */
function localise(page) {
  /** @type {(at: Date) => string} */
  const local = (at) => new Date(at.getTime() - at.getTimezoneOffset() * 60_000).toISOString().replace("T", " ");
  for (const time of page.querySelectorAll("time"))
    time.textContent = local(new Date(time.dateTime)).slice(0, time.textContent?.replace(" UTC", "").length);
  for (const tick of page.querySelectorAll("[data-at]"))
    tick.textContent = local(new Date(tick.getAttribute("data-at") ?? 0)).slice(5, 16);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  for (const label of page.querySelectorAll(".zone")) label.textContent = zone;
  page.querySelector("input[name=tz]")?.setAttribute("value", zone);
}

/** Changes only what differs, so that focus, typing, scrolling and open sections stay.
 * @param {Node} old
 * @param {Node} fresh */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  /** @type {(node: Node) => string} */
  const kind = (node) => `${node.nodeName}#${node instanceof Element ? node.id : ""}`;
  /** @type {ChildNode | null} */
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    while (match && kind(match) !== kind(child)) match = match.nextSibling;
    // Only a node with an id is looked for further on: another may just look alike.
    if (!match || (match !== next && kind(child).endsWith("#"))) {
      old.insertBefore(child, next);
      continue;
    }
    while (next && next !== match) next = drop(next);
    morph(match, child);
    next = match.nextSibling;
  }
  while (next) next = drop(next);
}

/** @param {ChildNode} node
 * @returns {ChildNode | null} the one after it */
function drop(node) {
  const after = node.nextSibling;
  node.remove();
  return after;
}

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("state")) throw new Error(response.statusText);
  // A page that was opened in an outage has no content, nor its heading and filters.
  if (page.getElementById("content") && !byId("content")) location.replace(location.pathname + location.search);
  prepare(page);
  for (const id of ["state", "content"]) {
    const [part, fresh] = [byId(id), page.getElementById(id)];
    if (part && fresh) morph(part, fresh);
  }
}

/** @param {HTMLElement} toggle
 * @returns {Promise<never>} */
async function stayLive(toggle) {
  /** @type {(isLive: boolean) => void} */
  const show = (isLive) => {
    toggle.ariaPressed = String(isLive);
    toggle.textContent = isLive ? "Live" : "Paused";
  };
  toggle.hidden = false;
  toggle.onclick = () => show(toggle.ariaPressed !== "true");
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    if (document.hidden || toggle.ariaPressed !== "true") continue;
    const label = await refresh().then(
      () => "Live",
      () => "Not connected",
    );
    if (toggle.ariaPressed === "true") toggle.textContent = label;
  }
}

/** A tab whose login has ended shows the login page, even if it is paused or hidden. */
async function checkLogin() {
  const response = await fetch("/logged-in").catch(() => null);
  if (response?.status === 401) location.replace(location.pathname + location.search);
}

/** @param {Document} page */
function prepare(page) {
  localise(page);
  if (navigator.clipboard) page.getElementById("copy")?.removeAttribute("hidden");
}

prepare(document);
if (byId("state")) setInterval(checkLogin, EVERY_MS);
const live = byId("live");
if (live) stayLive(live);

addEventListener("click", async ({ target }) => {
  const text = byId("markdown");
  if (!(target instanceof HTMLElement && target.id === "copy" && text instanceof HTMLTextAreaElement)) return;
  await navigator.clipboard.writeText(text.value);
  target.textContent = "Copied";
});

// After Back, a browser shows the choice that was made on leaving, over the figures of the earlier one.
addEventListener("pageshow", () => document.forms.namedItem("filters")?.reset());
