// Calling the console, and telling the person what came of it. Text only ever goes in as text.

export class Refusal extends Error {
  constructor(status, { detail, cause, problems = [], actions = [] }) {
    super(cause ?? detail);
    Object.assign(this, { status, problems, actions });
  }
}

// `path` is under /api/v1 unless it begins with a slash. A body that is a Blob goes as it is, and any other as JSON.
export async function send(method, path, body, headers = {}) {
  const asJson = body !== undefined && !(body instanceof Blob);
  headers["QJS-Proof"] = document.querySelector("meta[name=proof]")?.content ?? "none";
  if (asJson) headers["Content-Type"] = "application/json";
  let response;
  try {
    const address = path.startsWith("/") ? path : `/api/v1/${path}`;
    response = await fetch(address, { method, headers, body: asJson ? JSON.stringify(body) : body });
  } catch {
    throw new Refusal(0, { detail: "the scheduler did not answer, so it is not known whether this was done." });
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({ detail: `the console answered ${response.status}.` }));
  throw new Refusal(response.status, answer);
}

export const ask = async (...request) => (await send(...request)).json();

export const sentence = (text) => (/^[\w-]+[./_@]\w/.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1));

export function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

// A refusal stays until it is clicked away.
export function toast(text, tone = "") {
  const note = element("button", `toast ${tone}`, text);
  note.onclick = () => note.remove();
  document.querySelectorAll(".toast.bad").forEach((old) => old.remove());
  document.getElementById("toasts").append(note);
  if (tone !== "bad") setTimeout(() => note.remove(), 7000);
}

function offer({ message, actions }, near) {
  const buttons = actions.map(({ label, call, body, confirm }) => {
    const button = Object.assign(element("button", "", label), { type: "button" });
    Object.assign(button.dataset, { do: call, body: JSON.stringify(body) }, confirm && { confirm });
    if (call.endsWith("/runs")) button.dataset.then = "/runs/{id}";
    return button;
  });
  near?.closest("dialog")?.close();
  document.getElementById("ways-text").textContent = sentence(message);
  document.getElementById("ways-out").replaceChildren(...buttons);
  document.getElementById("ways").showModal();
}

// With its ways out if it has any; else beside the form if that has a place for it, and otherwise as a toast.
export function complain(error, near) {
  if (error.actions?.length) return offer(error, near);
  const place = near?.querySelector("[data-problems]");
  if (place) place.textContent = sentence(error.message);
  else toast(sentence(error.message), "bad");
}

// One thing at a time for a form, a button or a card. By default its failure is a complaint beside it.
export async function whileBusy(holder, work, failed = (error) => complain(error, holder)) {
  if (holder.ariaBusy) return;
  holder.ariaBusy = "true";
  holder.querySelector("[data-problems]")?.replaceChildren();
  try {
    await work();
  } catch (error) {
    failed(error);
  } finally {
    holder.ariaBusy = null;
  }
}

export function onSubmit(form, work, failed) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(form, () => work(event), failed);
  });
}

export function confirmed(question) {
  const dialog = document.getElementById("question");
  document.getElementById("question-text").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// The messages are shown on the page that follows.
export function go(address, messages = []) {
  sessionStorage.told = JSON.stringify(messages);
  location.assign(address);
}
