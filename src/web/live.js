// Keeps a page current by fetching it again and swapping its live parts. All else works without it.
const source = () => document.querySelector("[data-events], [data-poll]");
const focusable = (part) => [...part.querySelectorAll("a, button, summary")];
const offline = document.getElementById("offline");
let timer;

function swap(part, fresh) {
  // What someone is filling in is left alone.
  if (!fresh || part.querySelector("details[open] form") || part.isEqualNode(fresh)) return;
  for (const open of part.querySelectorAll("details[open][id]")) {
    fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  }
  const focus = focusable(part).indexOf(document.activeElement);
  if (!("events" in fresh.dataset)) delete part.dataset.events;
  part.replaceChildren(...fresh.childNodes);
  focusable(part)[focus]?.focus({ preventScroll: true });
}

async function refresh() {
  try {
    const response = await fetch(location.href);
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.title = page.title;
    for (const part of document.querySelectorAll("[data-live]")) swap(part, page.getElementById(part.id));
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

// A burst of entries costs one fetch.
function soon() {
  timer ??= setTimeout(() => ((timer = undefined), refresh()), 300);
}

// A browser gives a server six connections, so a hidden tab holds none.
let events;
function listen() {
  events?.close();
  const url = source()?.dataset.events;
  if (url && !document.hidden) (events = new EventSource(url)).onmessage = soon;
}

if (source()) {
  listen();
  document.addEventListener("visibilitychange", () => (listen(), document.hidden || soon()));
  // Bars grow and leases end with no entry to say so.
  setInterval(() => source() && !document.hidden && soon(), 3000);
}
