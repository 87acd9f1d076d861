// Buttons and forms that call the API.
//
//   data-do="POST jobs/backup/hold"  the call. A {field} in the path is filled from the form, and leaves the body.
//   data-body='{"a": 1}'             a body, under the form's fields. The button that submits may add its own.
//   data-confirm="Sure?"             asks first.
//   data-then="/runs/{id}"           goes there, filled from the answer. Without it, the page is refreshed.
//   data-into="result"               the answer is HTML from one of our pages, for the element with that id.
//
// A field `a.b` is nested, `a[]` is a list of those ticked, and an empty one is left out unless it has `data-empty`.
// The event "done" carries the answer.

import { confirmed, go, send, toast, whileBusy } from "./api.js";
import { refresh } from "./live.js";

function fieldsOf(form) {
  const body = {};
  for (const field of form.elements) {
    if (!field.name || field.disabled || field.type === "submit" || (field.type === "radio" && !field.checked)) continue;
    const keys = field.name.replace("[]", "").split(".");
    const last = keys.pop();
    const holder = keys.reduce((outer, key) => (outer[key] ??= {}), body);
    if (field.name.endsWith("[]")) (holder[last] ??= []).push(...(field.checked ? [field.value] : []));
    else if (field.type === "checkbox") holder[last] = field.checked;
    else if (field.value || "empty" in field.dataset) holder[last] = field.value;
  }
  return body;
}

const filled = (pattern, take) => pattern.replace(/\{(\w+)\}/g, (_, key) => encodeURIComponent(take(key) ?? ""));

async function act(source, button) {
  const told = { ...source.dataset, ...button?.dataset };
  const isForm = source instanceof HTMLFormElement;
  const bodies = [source, button].map((one) => JSON.parse(one?.dataset.body ?? "{}"));
  const body = Object.assign(bodies[0], isForm ? fieldsOf(source) : {}, bodies[1]);
  const [method, pattern] = told.do.split(" ");
  const path = filled(pattern, (key) => [body[key], delete body[key]][0]);
  if (source.ariaBusy || (told.confirm && !(await confirmed(told.confirm)))) return;
  await whileBusy(source, async () => {
    const response = await send(method, path, method === "GET" || method === "DELETE" ? undefined : body);
    if (told.into) {
      document.getElementById(told.into).innerHTML = await response.text();
      return;
    }
    const answer = await response.json();
    source.dispatchEvent(new CustomEvent("done", { detail: answer, bubbles: true }));
    if (told.then) return go(filled(told.then, (key) => answer[key]), answer.messages);
    if (answer.messages?.length) toast(answer.messages.slice(0, 6).join("\n") + (answer.messages[6] ? "\n…" : ""));
    source.closest("dialog")?.close();
    await refresh().catch(() => {});
  });
}

addEventListener("submit", (event) => {
  if (!(event.target.dataset.do ?? event.submitter?.dataset.do)) return;
  event.preventDefault();
  act(event.target, event.submitter);
});

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if (button.dataset.do && !(button.form && button.type === "submit")) act(button);
  if (button.dataset.opens) document.getElementById(button.dataset.opens).showModal();
  if ("closes" in button.dataset) button.closest("dialog").close();
  if ("toggles" in button.dataset) button.ariaExpanded = button.ariaExpanded !== "true";
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});

const told = JSON.parse(sessionStorage.told ?? "[]");
if (told.length) toast(told.join("\n"));
delete sessionStorage.told;
