// Keeps a page current by fetching it again and changing only what differs. All else works without it.
const PAUSE_MS = 3000;
const PATIENCE_MS = 5000;
const byId = (id) => document.getElementById(id);
const source = () => document.querySelector("[data-events], [data-poll]");

// This also makes Back and Reload fetch a page anew, and not send its form again.
history.replaceState(null, "", location.href.replace(/[?&]done=\w+/, ""));

const closer = document.querySelector("#done button");
if (closer) {
  closer.hidden = false;
  closer.onclick = () => byId("done").remove();
}

document.addEventListener("click", (event) => {
  // The second click of a double click may land on the next page, whose buttons nobody has read.
  if (event.detail > 1 && event.target.closest("button, a.button")) event.preventDefault();
  if (event.target.id === "select-all") {
    for (const box of event.target.form.querySelectorAll("[type=checkbox]")) box.checked = true;
  }
});

let isPressed = false;
document.addEventListener("pointerdown", () => (isPressed = true));
for (const end of ["pointerup", "pointercancel"]) document.addEventListener(end, () => (isPressed = false));

// Whether rows that came, went or moved would disturb someone.
function isInUse(list) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(list, true);
  return isSelected || list.matches(":hover, :focus-within") || list.querySelector(":checked") !== null;
}

// A link stays the same element only while it leads to the same place.
const isSameKind = (old, fresh) =>
  old.nodeName === fresh.nodeName && old.id === fresh.id && (old.id || old.href === fresh.href);

const idsOf = (parent) => [...parent.children].map((child) => child.id).join();

function morph(old, fresh, mayHold) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const named = new Map([...fresh.children].filter((child) => child.id).map((child) => [child.id, child]));
  if (mayHold && "list" in old.dataset && idsOf(old) !== idsOf(fresh) && isInUse(old)) {
    for (const row of old.children) if (named.has(row.id)) morph(row, named.get(row.id), mayHold);
    byId("held").hidden = false;
    return;
  }

  for (const child of [...old.children]) if (child.id && !named.has(child.id)) child.remove();
  let place = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    let kept = wanted.id ? old.querySelector(`:scope > #${CSS.escape(wanted.id)}`) : place;
    if (!kept || !isSameKind(kept, wanted)) kept = null;
    // What has no name and stands in the way has gone. Moving the named one would cost it the focus.
    while (kept && place !== kept && !place.id) place = removed(place);
    if (kept === place && kept) place = place.nextSibling;
    else old.insertBefore(kept ?? wanted, place);
    if (kept) morph(kept, wanted, mayHold);
  }
  while (place) place = removed(place);
}

// Gives what followed the node.
function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function show(page, mayHold) {
  const pointed = [...document.querySelectorAll("main [id]:hover")].pop();
  const top = pointed?.getBoundingClientRect().top;
  document.title = page.title;
  byId("held").hidden = true;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) morph(part, fresh, mayHold);
  }
  // What is under the pointer stays there, even if something above it has grown.
  if (pointed?.isConnected) scrollBy(0, pointed.getBoundingClientRect().top - top);
}

async function refresh(mayHold) {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.status === 401) return location.reload();
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    byId("offline").hidden = true;
    if (!isPressed) show(page, mayHold);
  } catch {
    byId("offline").hidden = false;
  }
}

// A burst of entries costs one fetch, and no answer overtakes an earlier one.
let queue = Promise.resolve();
let isQueued = false;
function soon() {
  if (isQueued) return;
  isQueued = true;
  queue = queue.then(async () => {
    await new Promise((resolve) => setTimeout(resolve, 300));
    isQueued = false;
    await refresh(true);
  });
}

// A browser gives a server six connections, so a hidden tab holds none.
let events;
function listen() {
  events?.close();
  const url = source()?.dataset.events;
  if (!url || document.hidden) return;
  events = new EventSource(url);
  events.onmessage = soon;
}

if (source()) {
  listen();
  byId("held").querySelector("button").onclick = () => (queue = queue.then(() => refresh(false)));
  document.addEventListener("visibilitychange", () => {
    listen();
    if (!document.hidden) soon();
  });
  // Bars grow and leases end with no entry to say so.
  setInterval(() => (source() || !byId("held").hidden) && !document.hidden && soon(), PAUSE_MS);
}
