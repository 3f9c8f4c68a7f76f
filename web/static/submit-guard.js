// Prevents the browser from sending a POST form twice. A server deduplicates the submissions that it receives,
// but behind a load balancer a second request may reach another server.

/** Form submissions are ignored for this long after one starts. After that, a cancelled one can be retried. */
const SUBMIT_LOCK_MS = 10_000;

/** @type {{form: HTMLFormElement, startedAt: number} | undefined} */
let pendingSubmission;

/** @param {SubmitEvent} event */
function preventDuplicateSubmit(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (pendingSubmission?.form === form && performance.now() - pendingSubmission.startedAt < SUBMIT_LOCK_MS) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}

/** @param {SubmitEvent} event */
function recordSubmit(event) {
  const form = event.target;
  if (form instanceof HTMLFormElement && !event.defaultPrevented) {
    pendingSubmission = { form, startedAt: performance.now() };
  }
}

/** Replaces the history entry of a POST response with its GET URL, so that Reload and Back do not resubmit. */
function replacePostHistoryEntry() {
  const pageUrl = document.querySelector("main")?.dataset.pageUrl;
  if (pageUrl) history.replaceState(null, "", pageUrl);
}

// The capturing listener runs before the confirmation dialog of console.js, and the bubbling one after it.
addEventListener("submit", preventDuplicateSubmit, { capture: true });
addEventListener("submit", recordSubmit);
addEventListener("pageshow", () => {
  pendingSubmission = undefined;
});
replacePostHistoryEntry();
