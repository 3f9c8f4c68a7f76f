// Keeps the unsaved content of a form[data-keep-unsaved] in sessionStorage when the user leaves its page or the
// session expires, and restores it when the page is opened again in the same tab.

const KEY_PREFIX = "unsaved:";
/** Holds the storage key of the form that was submitted last, until a response shows that the server received it. */
const SUBMITTED_KEY = `${KEY_PREFIX}submitted`;

/**
 * Returns the markup of a form with the current values of its controls. Markup also preserves added rows and the
 * hidden version that the edit is based on, so saving a restored form still detects a conflict.
 * @param {HTMLFormElement} form
 * @returns {string}
 */
function serializeForm(form) {
  for (const input of form.querySelectorAll("input")) input.defaultValue = input.value;
  for (const option of form.querySelectorAll("option")) option.defaultSelected = option.selected;
  // The HTML parser drops the first newline of a textarea.
  const copy = /** @type {HTMLFormElement} */ (form.cloneNode(true));
  for (const textarea of copy.querySelectorAll("textarea")) textarea.textContent = `\n${textarea.value}`;
  return copy.innerHTML;
}

/** Deletes the stored copy of the form that was submitted last, if this page is the server's response to it. */
function deleteSubmittedForm() {
  const key = sessionStorage.getItem(SUBMITTED_KEY);
  if (key && document.querySelector("#notice, form[data-redisplayed]")) sessionStorage.removeItem(key);
  sessionStorage.removeItem(SUBMITTED_KEY);
}

/** Deletes all stored forms, which may contain API keys. */
function deleteAllForms() {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(KEY_PREFIX)) sessionStorage.removeItem(key);
  }
}

/**
 * Restores the stored copy of a form, and stores a new one whenever the page is hidden with unsaved changes.
 * @param {HTMLFormElement} form
 */
function trackForm(form) {
  const key = KEY_PREFIX + location.pathname + location.search;
  const storedMarkup = form.hasAttribute("data-redisplayed") ? null : sessionStorage.getItem(key);
  let isDirty = storedMarkup !== null || form.hasAttribute("data-redisplayed");
  if (storedMarkup !== null) {
    form.innerHTML = storedMarkup;
    form.querySelector("#restored")?.removeAttribute("hidden");
  }

  form.addEventListener("input", () => {
    isDirty = true;
  });
  form.addEventListener("submit", () => sessionStorage.setItem(SUBMITTED_KEY, key));
  form.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element)) return;
    if (target.closest("[data-remove-row]")) isDirty = true;
    if (target.closest("[data-discard]")) {
      isDirty = false;
      sessionStorage.removeItem(key);
    }
  });
  addEventListener("pagehide", () => {
    if (isDirty) sessionStorage.setItem(key, serializeForm(form));
  });
}

deleteSubmittedForm();
const signOutForm = document.querySelector("form#sign-out");
signOutForm?.addEventListener("submit", () => addEventListener("pagehide", deleteAllForms));
const trackedForm = document.querySelector("form[data-keep-unsaved]");
if (trackedForm instanceof HTMLFormElement) trackForm(trackedForm);
