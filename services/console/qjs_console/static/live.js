// Keeps each element with an id and `data-live` current, without disturbing the focus or what has been typed or ticked.
// It follows the console's pulse, and also refreshes every `data-every` seconds (5), since time alone changes things.
// A page that is costly to make has `data-still`, and is left as it is.

const BEAT = 250;
let pulse = document.querySelector("meta[name=pulse]")?.content;
let refreshedAt = performance.now();
let cost = 0;
let latest = 0;

const keyOf = (node) => node.dataset?.key ?? node.id;
const isSame = (one, other) => one.nodeName === other.nodeName && keyOf(one) === keyOf(other);

// A row has a `data-key`, so that a tick or a button never passes from one job to another.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || "keep" in old.dataset) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const wanted = [...fresh.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const child of [...old.childNodes]) if (keyOf(child) && !keys.has(keyOf(child))) child.remove();
  const keyed = new Map([...old.children].map((child) => [keyOf(child), child]));
  let place = old.firstChild;
  for (const node of wanted) {
    const match = keyOf(node) ? keyed.get(keyOf(node)) : place;
    const kept = match && isSame(match, node);
    if (kept) morph(match, node);
    if (kept && match === place) place = place.nextSibling;
    else old.insertBefore(kept ? match : node, place);
  }
  while (place) {
    const gone = place;
    place = place.nextSibling;
    gone.remove();
  }
}

async function read(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(10000) });
  if (response.status === 401) throw new Error("You have been signed out. Sign in again in another tab, or reload.");
  if (response.status >= 500) throw new TypeError();
  return response.ok ? response.text() : "";
}

export async function refresh() {
  const [began, turn] = [performance.now(), ++latest];
  const page = new DOMParser().parseFromString(await read(location.href), "text/html");
  if (turn !== latest) return;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) morph(region, fresh);
  }
  const proof = page.querySelector("meta[name=proof]");
  if (proof) document.querySelector("meta[name=proof]").content = proof.content;
  pulse = page.querySelector("meta[name=pulse]")?.content ?? pulse;
  refreshedAt = performance.now();
  cost = refreshedAt - began;
  dispatchEvent(new Event("refreshed"));
}

async function follow(banner, lost) {
  try {
    if (!document.hidden) {
      const every = Math.min(5, ...[...document.querySelectorAll("[data-every]")].map((one) => +one.dataset.every));
      const changed = (await read("/pulse")) !== pulse;
      // On a busy night the pulse never rests, and a page must not take much of the console's time.
      if (performance.now() - refreshedAt > Math.max(changed ? 350 : every * 1000, cost * 4)) await refresh();
      banner.hidden = true;
    }
  } catch (error) {
    banner.textContent = error.constructor === Error ? error.message : lost;
    banner.hidden = false;
  }
  setTimeout(follow, banner.hidden ? BEAT : 4 * BEAT, banner, lost);
}

const banner = document.getElementById("offline");
if (banner && !document.querySelector("[data-still]")) follow(banner, banner.textContent);
