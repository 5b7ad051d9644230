// Refreshes the page's content in place, and shows a warning while the server is unreachable.
"use strict";

const REFRESH_INTERVAL_MS = 30_000;
const TIMEOUT_MS = 10_000;

async function refreshPage() {
  if (document.hidden) return;
  let page;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.redirected) return location.reload(); // the login has expired
    if (!response.ok) throw new Error(`HTTP status ${response.status}`);
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    document.getElementById("offline").hidden = false;
    return;
  }
  document.getElementById("offline").hidden = true;
  for (const { id } of document.querySelectorAll("details[open][id]")) {
    page.getElementById(id)?.setAttribute("open", "");
  }
  const fieldValues = Array.from(getFields(document), (field) => field.value);
  const focusedIndex = Array.from(getFields(document)).indexOf(document.activeElement);
  document.title = page.title;
  document.querySelector("main").replaceWith(page.querySelector("main"));
  const fields = getFields(document);
  if (fields.length === fieldValues.length) {
    fields.forEach((field, index) => (field.value = fieldValues[index]));
    fields[focusedIndex]?.focus({ preventScroll: true });
  }
}

function getFields(root) {
  return root.querySelectorAll("main select, main input:not([type=hidden])");
}

// A second tap while the first is pending would record the same irrigation twice.
let isSubmitting = false;
document.addEventListener("submit", (event) => {
  if (isSubmitting) event.preventDefault();
  isSubmitting = true;
});
window.addEventListener("pageshow", () => (isSubmitting = false));

document.addEventListener("visibilitychange", refreshPage);
setInterval(refreshPage, REFRESH_INTERVAL_MS);
