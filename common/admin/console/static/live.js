// Polls the page to refresh each `data-live` element, and runs the countdowns. Every form works without it.

const POLL_INTERVAL_MS = 2000;
const servedHtmlById = new Map(
  [...document.querySelectorAll("[data-live]")].map((element) => [element.id, element.innerHTML]),
);
let clockOffsetMs = getClockOffsetMs(document); // Through a tunnel, the server has another machine's clock.
let hasTyped = false;
let isPointerDown = false;

function getClockOffsetMs(page) {
  return page.body.dataset.now * 1000 - Date.now();
}

function updateCountdowns() {
  for (const timer of document.querySelectorAll("[role=timer]")) {
    const remainingSeconds = Math.max(0, Math.round((Date.parse(timer.dateTime) - Date.now() - clockOffsetMs) / 1000));
    const duration = new Date(remainingSeconds * 1000).toISOString().slice(remainingSeconds < 3600 ? 14 : 11, 19);
    timer.textContent = remainingSeconds < 86400 ? `${duration} left` : "a day left";
  }
}

function replaceLiveElements(page) {
  clockOffsetMs = getClockOffsetMs(page);
  const focusedElement = document.activeElement;
  for (const element of page.querySelectorAll("[data-live]")) {
    if (element.innerHTML !== servedHtmlById.get(element.id)) {
      servedHtmlById.set(element.id, element.innerHTML);
      document.getElementById(element.id).replaceChildren(...element.childNodes);
    }
  }
  if (!focusedElement.isConnected) document.getElementById(focusedElement.id)?.focus({ preventScroll: true });
  updateCountdowns();
}

async function pollPage() {
  // Only typing counts as activity: polling alone must not reset the server's idle timeout.
  if (hasTyped || (servedHtmlById.size && !document.hidden)) {
    const headers = { "Live-Update": hasTyped ? "typing" : "idle" };
    hasTyped = false;
    const response = await fetch(location.pathname, { headers }).catch(() => null);
    if (!response || response.status === 403) {
      document.getElementById("disconnected").hidden = false;
      return;
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.status === 404) location.assign(location.pathname);
    if (response.ok && !isPointerDown) replaceLiveElements(page);
  }
  setTimeout(pollPage, POLL_INTERVAL_MS);
}

async function loadModelSuggestions(input) {
  const body = new URLSearchParams(new FormData(input.form));
  if (!body.has("provider")) body.set("provider", input.list.dataset.provider);
  if (!body.has("url")) body.delete("secret"); // A binding's credential.
  const response = await fetch(input.list.dataset.url, { method: "POST", body }).catch(() => null);
  if (response?.ok) input.list.replaceChildren(...(await response.json()).map((modelId) => new Option("", modelId)));
}

document.getElementById("model")?.addEventListener("focus", (event) => loadModelSuggestions(event.target));
addEventListener("input", () => (hasTyped = true));
// A button that is replaced between `pointerdown` and `pointerup` receives no click.
addEventListener("pointerdown", () => (isPointerDown = true));
for (const eventType of ["pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(eventType, () => (isPointerDown = false));
}

addEventListener("submit", (event) => {
  const button = event.submitter;
  if (button.ariaDisabled) {
    event.preventDefault();
  } else if (button.dataset.busy) {
    button.ariaDisabled = "true";
    button.textContent = button.dataset.busy;
  }
});

// The back-forward cache would restore a disabled button or stale data.
addEventListener("pageshow", (event) => event.persisted && location.replace(location.href));

updateCountdowns();
setInterval(updateCountdowns, 500);
setTimeout(pollPage, POLL_INTERVAL_MS);
