// @ts-check
// The server renders every page. This script keeps its live regions current, reads charts and helps with forms.
"use strict";

const STALE_AFTER_MS = 4000;
const RECONNECT_AFTER_MS = 12000;
const TYPING_PAUSE_MS = 200;
const SIGNED_OUT = 4401; // the close code of a feed whose session has ended

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector), (e) => /** @type {HTMLElement} */ (e));

/**
 * Handles an event on any element that matches the selector, now or later.
 * @template {keyof DocumentEventMap} K
 * @param {K} type
 * @param {string} selector
 * @param {(element: HTMLElement, event: DocumentEventMap[K]) => void} handle
 */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element) handle(/** @type {HTMLElement} */ (element), event);
  });
}

// Live regions

/**
 * Makes a node look like another by changing only what differs, so that focus and scroll stay put.
 * @param {Node} node
 * @param {Node} wanted
 */
function morph(node, wanted) {
  if (!(node instanceof Element && wanted instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const children = Array.from(wanted.childNodes);
  children.forEach((child, i) => {
    const present = node.childNodes[i];
    if (!present) node.append(child);
    else if (present.nodeName === child.nodeName) morph(present, child);
    else present.replaceWith(child);
  });
  while (node.childNodes.length > children.length) node.lastChild?.remove();
}

/**
 * Reports whether someone is using a region: a row must not turn into another just as it is clicked or copied.
 * @param {HTMLElement} region
 */
function inUse(region) {
  const selection = getSelection();
  if (selection && !selection.isCollapsed && selection.containsNode(region, true)) return true;
  if (region.querySelector("a:focus, button:focus")) return true;
  return region.dataset.live === "rows" && matchMedia("(hover)").matches && !!region.querySelector("tbody:hover");
}

/**
 * Brings the page's regions up to date.
 * @param {string} html a fresh rendering of the page
 * @param {string} selector the regions to take from it
 * @param {boolean} asked whether the reader asked for it, so that even a region in use must change
 */
function update(html, selector, asked) {
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  for (const wanted of all(selector, fresh.content)) {
    const region = document.getElementById(wanted.id);
    if (region && !region.toggleAttribute("data-held", !asked && inUse(region))) morph(region, wanted);
  }
  showReading();
}

let lastHeard = Date.now();
/** @type {WebSocket | undefined} */
let feed;

const paused = () => document.querySelector("[data-pause][aria-pressed=true]") !== null;

// The one thing that is due next: giving up on a silent feed, or connecting again.
let feedTimer = 0;

/** @type {(action: () => void, delay: number) => void} */
function schedule(action, delay) {
  clearTimeout(feedTimer);
  feedTimer = setTimeout(action, delay);
}

function hangUp() {
  if (!feed) return;
  feed.onclose = feed.onmessage = null;
  feed.close();
}

/**
 * @param {number} failures attempts since the feed last spoke
 * @param {boolean} asked whether the reader has just asked for another view
 */
function connect(failures, asked) {
  hangUp();
  feed = new WebSocket(new URL(document.body.dataset.feed ?? "", location.href.replace(/^http/, "ws")));
  const retry = () => {
    hangUp();
    schedule(() => connect(failures + 1, asked), Math.min(500 * 2 ** failures, 5000) * (0.5 + Math.random() / 2));
  };
  schedule(retry, RECONNECT_AFTER_MS);
  feed.onclose = (event) => (event.code === SIGNED_OUT ? location.assign(`/console/sign-in?next=${encodeURIComponent(location.pathname + location.search)}`) : retry());
  feed.onmessage = (event) => {
    lastHeard = Date.now();
    schedule(retry, RECONNECT_AFTER_MS);
    update(event.data, paused() ? "#health" : "[data-live]", asked);
    showFeedState();
    failures = 0;
    asked = false;
  };
}

function showFeedState() {
  const silence = Date.now() - lastHeard;
  const stale = silence > STALE_AFTER_MS || (feed?.readyState ?? 0) > WebSocket.OPEN;
  root.dataset.feed = stale ? "stale" : paused() ? "paused" : "live";
  if (stale) for (const age of all("[data-feed-age]")) age.textContent = `${Math.round(silence / 1000)} s`;
}

on("click", "[data-pause]", (button) => {
  button.setAttribute("aria-pressed", String(!paused()));
  showFeedState();
});

// Charts

/** @type {{chart: HTMLElement, point: number} | undefined} */
let reading;

/** @type {(tag: string, ...children: (Node | string)[]) => HTMLElement} */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function showReading() {
  const tip = document.getElementById("tip");
  const cursor = document.getElementById("cursor");
  if (!tip || !cursor) return;
  const plot = reading?.chart.querySelector(".plot");
  tip.hidden = cursor.hidden = !plot;
  if (!reading || !plot) return;
  const { chart, point } = reading;
  const time = new Date(Number(chart.dataset.start) + point * Number(chart.dataset.step));
  const rows = all("[data-series]", chart).reverse().map((series) =>
    element("div", all(".swatch", series)[0].cloneNode(true), series.dataset.series ?? "", element("b", series.dataset.readings?.split("|")[point] ?? "")));
  const reach = Number(chart.dataset.points) / 100;
  const changes = all("[data-point]", chart)
    .filter((marker) => Math.abs(Number(marker.dataset.point) - point) <= reach)
    .map((marker) => element("p", marker.dataset.label ?? ""));
  const label = element("time", `${time.toISOString().slice(0, 19).replace("T", " ")} UTC`);
  Object.assign(label.dataset, { instant: time.getTime(), layout: "2006-01-02 15:04:05 UTC" });
  tip.replaceChildren(label, ...rows, ...changes);

  const box = plot.getBoundingClientRect();
  const x = box.left + (box.width * point) / (Number(chart.dataset.points) - 1);
  const top = `${box.top + scrollY}px`;
  const left = x > box.left + box.width / 2 ? x - tip.offsetWidth - 12 : x + 12;
  Object.assign(cursor.style, { left: `${x}px`, top, height: `${box.height}px` });
  Object.assign(tip.style, { left: `${Math.max(4, Math.min(left, root.clientWidth - tip.offsetWidth - 4))}px`, top });
}

/** @type {(plot: HTMLElement, choose: (last: number) => number) => void} */
function read(plot, choose) {
  const chart = /** @type {HTMLElement} */ (plot.closest(".chart"));
  const last = Number(chart.dataset.points) - 1;
  reading = { chart, point: Math.max(0, Math.min(last, Math.round(choose(last)))) };
  showReading();
}

function stopReading() {
  reading = undefined;
  showReading();
}

for (const type of /** @type {const} */ (["pointerdown", "pointermove"])) {
  on(type, ".plot", (plot, event) => {
    const box = plot.getBoundingClientRect();
    read(plot, (last) => (last * (event.clientX - box.left)) / box.width);
  });
}
on("keydown", ".plot", (plot, event) => {
  if (event.key === "Escape") return stopReading();
  const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (move === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  read(plot, (last) => (reading?.point ?? last + 1) + move * (event.shiftKey ? 10 : 1));
});
on("pointerout", ".plot", (_, event) => event.pointerType === "touch" || stopReading()); // a touch ends with pointerout
on("pointercancel", ".plot", stopReading);
on("focusout", ".plot", stopReading);

// Forms

let typingTimer = 0;
let previews = 0;

/** @type {(form: HTMLElement, use: (fields: URLSearchParams) => void) => void} */
function afterTyping(form, use) {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => {
    const fields = new URLSearchParams();
    new FormData(/** @type {HTMLFormElement} */ (form)).forEach((value, name) => fields.append(name, String(value)));
    use(fields);
  }, TYPING_PAUSE_MS);
}

/** @param {HTMLElement} form */
function preview(form) {
  const asked = ++previews;
  afterTyping(form, async (body) => {
    // The stale banner already says when the server is out of reach.
    const reply = await fetch(form.dataset.preview ?? "", { method: "POST", body }).catch(() => undefined);
    const html = reply?.ok && (await reply.text());
    if (html && asked === previews) update(html, "#preview", true);
  });
}

// Filtering moves the address and the feed to the filtered page, which the feed then sends.
let searches = 0;
on("submit", "form[data-filter]", (_, event) => event.preventDefault());
on("input", "form[data-filter]", (form) =>
  afterTyping(form, async (body) => {
    // The server chooses the URL, because it must not contain an API key.
    const search = ++searches;
    const reply = await fetch(form.getAttribute("action") ?? "", { method: "POST", body }).catch(() => undefined);
    if (!reply?.ok || search !== searches || new URL(reply.url).pathname !== location.pathname) return;
    history.replaceState(null, "", reply.url);
    document.body.dataset.feed = `/console/live?page=${encodeURIComponent(location.pathname + location.search)}`;
    connect(0, true);
  }));
on("input", "form[data-preview]", preview);

/** @param {HTMLElement} row */
function blank(row) {
  for (const input of row.querySelectorAll("input")) {
    input.value = "";
    input.removeAttribute("aria-invalid");
  }
  for (const select of row.querySelectorAll("select")) select.value = "";
  row.querySelector(".problem")?.remove();
  return row;
}

on("click", "[data-add-row]", (button) => {
  const row = blank(/** @type {HTMLElement} */ (button.previousElementSibling?.cloneNode(true)));
  button.before(row);
  row.querySelector("input")?.focus();
});
on("click", "[data-remove-row]", (button) => {
  const row = /** @type {HTMLElement} */ (button.closest(".row"));
  const list = /** @type {HTMLElement} */ (row.parentElement);
  if (all(".row", list).length > 1) row.remove();
  else blank(row);
  all("[data-add-row]", list)[0].focus();
  preview(/** @type {HTMLElement} */ (list.closest("form")));
});
on("submit", "form", (_, event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
on("click", "[data-copy]", async (button) => {
  const source = /** @type {HTMLElement} */ (document.getElementById(button.dataset.copy ?? ""));
  getSelection()?.selectAllChildren(source);
  await navigator.clipboard?.writeText(source.textContent ?? ""); // absent over plain HTTP, where the selection has to do
});

// The page

on("click", "[data-theme-switch]", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
});
on("keydown", "body", (_, event) => {
  const search = all("input[type=search]")[0];
  if (event.key !== "/" || !search || document.activeElement?.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

// A sign-in link carries its token in the fragment, which browsers send to no server and no log.
function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  const field = document.querySelector("input[name=token]");
  if (!token || !(field instanceof HTMLInputElement)) return;
  history.replaceState(null, "", location.pathname + location.search);
  field.value = token;
  field.form?.requestSubmit();
}

addEventListener("hashchange", signInFromLink);
addEventListener("DOMContentLoaded", () => {
  signInFromLink();
  all("[aria-invalid=true]")[0]?.focus();
  if (!document.body.dataset.feed) return;
  connect(0, false);
  setInterval(showFeedState, 1000);
});
