// The form of a definition (templates/form.html): adding and moving its parts, reading it, and saving it.
// The form gets the event "edited" a moment after each change.

import { ask, complain, element, go, onSubmit, send, sentence } from "./api.js";

export const form = document.getElementById("definition");
const root = form.querySelector("[data-kind]");
const nameField = document.getElementById("entry-name");
const SECRET = "[data-offers=password], [data-offers$=secret], [data-offers=refresh_token]";
let unsaved = false;
let pause;

const partsOf = (holder) =>
  [...holder.querySelectorAll("[data-kind]")].filter((part) => part.parentElement.closest("[data-kind]") === holder);
const nameOf = (part) =>
  part.parentElement.matches(".pair") ? part.parentElement.querySelector("[data-name]").value.trim() : part.dataset.key;

function isUntouched(control) {
  if (control.type === "checkbox") return control.checked === control.defaultChecked;
  if (control.options) return control.selectedOptions[0].defaultSelected;
  return control.value === control.defaultValue.replaceAll("\r\n", "\n");
}

function readLeaf(part) {
  const controls = [...part.querySelectorAll("input, select, textarea")];
  // What nobody has touched goes back exactly as it came.
  if ("was" in part.dataset && controls.every(isUntouched)) return JSON.parse(part.dataset.was);
  const { value, checked, dataset } = controls.findLast((one) => !("ifBlank" in one.dataset));
  const { kind } = part.dataset;
  if (kind === "flag") return `${checked}` === dataset.default ? undefined : checked;
  if (kind === "lines" || kind === "commas") {
    const ticked = controls.filter((one) => one.checked).map((one) => one.value);
    const items = [...ticked, ...value.split(kind === "lines" ? "\n" : ",").map((one) => one.trim())].filter(Boolean);
    return items.length ? items : undefined;
  }
  if (!value.trim()) return part.querySelector("[data-if-blank]:checked") ? "" : undefined;
  try {
    return kind === "json" ? JSON.parse(value) : kind === "long" ? value : value.trim();
  } catch (error) {
    throw Object.assign(new Error(`this is not JSON: ${error.message}`), { part });
  }
}

function read(part) {
  const { kind } = part.dataset;
  if (!["object", "list", "map"].includes(kind)) return readLeaf(part);
  const parts = partsOf(part);
  if (kind === "list") return parts.length ? parts.map((one) => read(one) ?? "") : undefined;
  // A declared parameter with no default is one that must be given.
  const blank = kind === "object" ? undefined : /^(Program|SavedReport)\./.test(addressOf(part)) ? null : "";
  const pairs = parts.map((one) => [nameOf(one), read(one) ?? blank]);
  const given = pairs.filter(([name, value]) => value !== undefined && (name || value));
  const twice = given.find(([name], place) => given.findIndex(([other]) => other === name) < place);
  if (twice) throw Object.assign(new Error(`"${twice[0]}" stands twice`), { part });
  return given.length || "required" in part.dataset ? Object.fromEntries(given) : undefined;
}

const addressOf = (map) => map.querySelector(":scope > .row > [data-add]").dataset.add.replace("/forms/", "");

export const definition = () => read(root);
export const name = () => nameField?.value.trim() ?? form.dataset.name;

// As deep as the path goes in the form.
function partAt(path) {
  return path.reduce((part, key) => {
    const parts = partsOf(part);
    return (part.dataset.kind === "list" ? parts[key] : parts.find((one) => nameOf(one) === key)) ?? part;
  }, root);
}

function mark(part, cause) {
  const note = element("p", "problem", sentence(cause));
  note.role = "alert";
  note.id = `problem-${form.querySelectorAll(".problem").length}`;
  if (part === root) part.prepend(note);
  else part.append(note);
  const control = part.querySelector("input, select, textarea:not([hidden])");
  if (control && part !== root) {
    control.ariaInvalid = "true";
    control.setAttribute("aria-errormessage", note.id);
  }
  for (let fold = part.querySelector(":scope > details") ?? part; fold; fold = fold.parentElement) {
    if (fold.tagName === "DETAILS") fold.open = true;
  }
  return control;
}

export function clearProblems() {
  form.querySelectorAll(".problem").forEach((note) => note.remove());
  form.querySelectorAll("[aria-invalid]").forEach((control) => (control.ariaInvalid = null));
  form.querySelector("[data-problems]").replaceChildren();
}

// Each problem stands under its field. Returns the first such field.
export function showProblems(error) {
  clearProblems();
  const lead = form.dataset.definition === form.dataset.name ? 1 : 2; // the section, and the entry's name
  const placed = (error.problems ?? []).map(({ path, cause }) => {
    const isName = path.at(-1) === "[key]" && path.length === lead + 1;
    const isOwn = lead === 1 || path[1] === name();
    if (!isOwn) return [root, `${path[1]}: ${cause}`];
    return [isName && nameField ? nameField.parentElement : partAt(path.slice(lead)), cause];
  });
  if (error.part) placed.push([error.part, error.message]);
  const controls = placed.map(([part, cause]) => mark(part, cause));
  const count = placed.length === 1 ? "one problem, marked above" : `${placed.length} problems, marked above`;
  complain(placed.length ? new Error(`this cannot be saved yet: ${count}.`) : error, form);
  return controls[0];
}

export function submit(options = {}) {
  if (!name()) throw Object.assign(new Error("give it a name."), { part: nameField.parentElement });
  const { definition: kind, version = null, name: stored } = form.dataset;
  const renamed = stored && stored !== name() ? { renamed_from: stored } : {};
  const given = { ...JSON.parse(form.dataset.with ?? "{}"), ...definition(), ...renamed };
  return ask("PUT", `definitions/${kind}/${encodeURIComponent(name())}`, { definition: given, version, ...options });
}

function edited(control) {
  unsaved = true;
  if (control?.ariaInvalid) {
    document.getElementById(control.getAttribute("aria-errormessage"))?.remove();
    control.ariaInvalid = null;
  }
  form.querySelector("[data-unsaved]").hidden = false;
  clearTimeout(pause);
  pause = setTimeout(() => form.dispatchEvent(new Event("edited")), 250);
}

function offer() {
  for (const input of form.querySelectorAll("[data-offers]")) {
    const list = `offers-${input.dataset.offers}`;
    if (document.getElementById(list)) input.setAttribute("list", list);
  }
}

async function add(button) {
  const kind = button.parentElement.querySelector("select")?.value;
  const entries = button.closest("[data-kind]").querySelector(":scope > [data-entries]");
  const response = await send("GET", button.dataset.add + (kind ? `?kind=${kind}` : ""));
  entries.insertAdjacentHTML("beforeend", await response.text());
  entries.lastElementChild.querySelector("input, select, textarea:not([hidden])")?.focus();
  offer();
}

form.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-add], [data-remove], [data-move]");
  if (!button) return;
  const entry = button.closest("[data-entry]");
  if (button.dataset.add) await add(button).catch(complain);
  else if (button.dataset.move === "up") entry.previousElementSibling?.before(entry);
  else if (button.dataset.move === "down") entry.nextElementSibling?.after(entry);
  else {
    entry.parentElement.parentElement.querySelector(":scope > .row > [data-add]").focus();
    entry.remove();
  }
  if (button.dataset.move) button.focus();
  edited();
});

form.addEventListener("input", (event) => {
  if (!event.target.matches(".row > select")) edited(event.target);
  // A secret is hidden as it is typed, and a reference to one is not.
  if (event.target.matches(SECRET)) event.target.classList.toggle("concealed", !/^\$($|\{)/.test(event.target.value));
});

const refused = (error) => showProblems(error)?.focus();

onSubmit(form, async () => {
  const { changes, warnings } = await submit();
  unsaved = false;
  const said = changes.map((one) => `The ${one.kind.replace("_", " ")} ${one.name}: ${one.change}.`);
  const messages = [...(said.length ? said : ["Nothing was changed."]), ...warnings.map(sentence)];
  go(form.dataset.then.replace("{name}", encodeURIComponent(name())), messages);
}, refused);

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
offer();
