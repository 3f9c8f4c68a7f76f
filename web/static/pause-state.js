// Stores the state of the Pause button in the URL, so that it survives filtering, and the paused rows in the
// history entry, so that Back returns to the same rows.

/**
 * @param {string} href
 * @param {boolean} isPaused
 * @returns {URL} href with its "paused" parameter set or removed
 */
function buildPausedUrl(href, isPaused) {
  const url = new URL(href);
  if (isPaused) url.searchParams.set("paused", "true");
  else url.searchParams.delete("paused");
  return url;
}

/**
 * @param {HTMLElement} rows the live region that is paused
 * @param {boolean} isPaused
 */
function savePauseState(rows, isPaused) {
  history.replaceState(isPaused ? { pausedRows: rows.innerHTML } : null, "", buildPausedUrl(location.href, isPaused));
  for (const input of document.querySelectorAll("input[name=paused]")) input.setAttribute("value", isPaused ? "true" : "");
  for (const link of document.querySelectorAll("a[data-keep-pause]")) {
    if (link instanceof HTMLAnchorElement) link.href = buildPausedUrl(link.href, isPaused).href;
  }
}

const pauseButton = document.querySelector("[data-pause]");
const liveRows = document.getElementById("tail");
if (pauseButton && liveRows) {
  const saveCurrentState = () => savePauseState(liveRows, pauseButton.ariaPressed === "true");
  if (history.state?.pausedRows) liveRows.innerHTML = history.state.pausedRows;
  saveCurrentState();
  // console.js toggles the button in a listener on document, which runs before this one on window.
  addEventListener("click", ({ target }) => {
    if (target instanceof Node && pauseButton.contains(target)) saveCurrentState();
  });
}
