// Displays times in UTC or in local time, and turns a drag or a click on a chart into a time range in the URL.

const zoneStorageKey = "weir-time-zone";
/** A pointer that moves less than this has clicked. */
const minDragPixels = 6;

const isLocalZone = () => localStorage.getItem(zoneStorageKey) === "local";

/**
 * @param {number} instant Unix milliseconds
 * @param {string} layout a Go time layout
 * @returns {string} instant in the selected zone
 */
function formatInstant(instant, layout) {
  const offset = isLocalZone() ? new Date(instant).getTimezoneOffset() * 60_000 : 0;
  const shifted = new Date(instant - offset);
  const iso = shifted.toISOString();
  /** @type {Record<string, string>} */
  const parts = {
    "2006-01-02": iso.slice(0, 10),
    "15:04": iso.slice(11, 16),
    ":05": iso.slice(16, 19),
    "Jan 2": shifted.toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" }),
    UTC: isLocalZone() ? "local" : "UTC",
  };
  return layout.replaceAll(/2006-01-02|15:04|:05|Jan 2|UTC/g, (part) => parts[part]);
}

/**
 * Writes only a changed text, because each write notifies the mutation observer.
 * @param {Element} element
 * @param {string} text
 */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function renderTimes() {
  for (const element of document.querySelectorAll("[data-layout]")) {
    setText(element, formatInstant(Number(element.getAttribute("data-instant")), element.getAttribute("data-layout") ?? ""));
  }
  for (const element of document.querySelectorAll("[data-zone]")) setText(element, isLocalZone() ? "Local" : "UTC");
}

function renderInputs() {
  for (const input of document.querySelectorAll("input[data-instant]")) {
    if (input instanceof HTMLInputElement) input.value = formatInstant(Number(input.dataset.instant), "2006-01-02T15:04:05");
  }
}

/**
 * @param {string} href
 * @param {number} from Unix milliseconds
 * @param {number} to Unix milliseconds
 */
function openRange(href, from, to) {
  const url = new URL(href, location.href);
  url.searchParams.delete("range");
  url.searchParams.delete("offset");
  url.searchParams.set("from", new Date(from).toISOString().replace(".000", ""));
  url.searchParams.set("to", new Date(to).toISOString().replace(".000", ""));
  location.assign(url);
}

/**
 * @param {Element} plot
 * @param {number} clientX
 * @returns {{start: number, end: number}} the period of the point nearest to clientX, in Unix milliseconds
 */
function findPeriod(plot, clientX) {
  const { start, step, points } = /** @type {HTMLElement} */ (plot.closest(".chart")).dataset;
  const box = plot.getBoundingClientRect();
  const fraction = Math.min(Math.max((clientX - box.left) / box.width, 0), 1);
  const pointStart = Number(start) + Math.round(fraction * (Number(points) - 1)) * Number(step);
  return { start: pointStart, end: pointStart + Number(step) };
}

/**
 * @param {Element} plot
 * @param {PointerEvent} press
 * @param {string} drillDownUrl
 */
function trackDrag(plot, press, drillDownUrl) {
  const selection = document.body.appendChild(document.createElement("div"));
  selection.className = "selection";
  const listeners = new AbortController();
  const options = { signal: listeners.signal };
  const stopTracking = () => {
    listeners.abort();
    selection.remove();
  };
  addEventListener("pointercancel", stopTracking, options);
  addEventListener("pointermove", (event) => {
    const box = plot.getBoundingClientRect();
    const x = Math.min(Math.max(event.clientX, box.left), box.right);
    Object.assign(selection.style, {
      left: `${Math.min(x, press.clientX)}px`, width: `${Math.abs(x - press.clientX)}px`, top: `${box.top}px`, height: `${box.height}px`,
    });
  }, options);
  addEventListener("pointerup", (event) => {
    stopTracking();
    const first = findPeriod(plot, Math.min(press.clientX, event.clientX));
    if (Math.abs(event.clientX - press.clientX) < minDragPixels) openRange(drillDownUrl, first.start, first.end);
    else openRange(location.href, first.start, findPeriod(plot, Math.max(press.clientX, event.clientX)).end);
  }, options);
}

// A touch reads a chart's values, so only a mouse or a pen selects.
addEventListener("pointerdown", (event) => {
  const plot = event.target instanceof Element && event.target.closest(".plot");
  const drillDownUrl = document.querySelector("[data-drill-down]")?.getAttribute("data-drill-down");
  if (plot && drillDownUrl && event.button === 0 && event.pointerType !== "touch") trackDrag(plot, event, drillDownUrl);
});

addEventListener("click", (event) => {
  if (!(event.target instanceof Element && event.target.closest("[data-zone-switch]"))) return;
  localStorage.setItem(zoneStorageKey, isLocalZone() ? "utc" : "local");
  renderTimes();
  renderInputs();
});

// The URL always has UTC, so that a link means the same to every reader.
addEventListener("formdata", (event) => {
  if (!(event.target instanceof Element && event.target.matches("[data-range-form]") && isLocalZone())) return;
  for (const name of ["from", "to"]) event.formData.set(name, new Date(String(event.formData.get(name))).toISOString());
});

new MutationObserver(renderTimes).observe(document.body, { childList: true, subtree: true, characterData: true });
renderTimes();
renderInputs();
