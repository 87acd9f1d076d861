// The rule editor: problems as one types, trying the rule unsaved, and the firm's columns.

import "./pieces.js";
import { onSubmit, send } from "./api.js";
import { clearProblems, definition, form, name, showProblems, submit } from "./definition.js";

const trial = document.getElementById("trial");
const outcome = document.getElementById("outcome");
const fits = document.getElementById("fits");
const trigger = form.querySelector("[data-key=trigger] input");
const jobs = trial.elements.job;
const scanning = JSON.parse(jobs.dataset.scanning);
let edits = 0;
let checking = false;
let typedIn = form.querySelector("[data-key=condition] textarea");

// A check asks the firm's database, so there is one at a time, and only the latest counts.
async function check() {
  if (checking || !name()) return;
  checking = true;
  const checked = edits;
  try {
    const { warnings } = await submit({ dry_run: true });
    if (checked === edits) {
      clearProblems();
      fits.textContent = warnings.filter((one) => one.includes("not checked")).join(" ") || "No problems found.";
    }
  } catch (error) {
    if (checked === edits) showProblems(error);
  }
  checking = false;
  if (checked !== edits) check();
}

function offerJobs() {
  const given = trigger.value.trim().toUpperCase();
  const own = scanning[given.includes(".") ? given : `SYSTEM.${given}`] ?? [];
  const isField = given.includes(".") && !given.startsWith("SYSTEM.");
  const every = new Option(isField ? "Every row, as if the field had just changed" : "Every account", "");
  jobs.replaceChildren(...own.map((job) => new Option(`The accounts that ${job} picks`, job)), every);
}

form.addEventListener("edited", () => {
  edits += 1;
  fits.textContent = "";
  outcome.replaceChildren();
  check();
});
trigger.addEventListener("input", offerJobs);
offerJobs();

onSubmit(trial, async (event) => {
  outcome.replaceChildren();
  const { account, with_others } = trial.elements;
  const response = await send("POST", "/rules/trial", {
    name: name() || undefined,
    definition: definition(),
    job: jobs.value || undefined,
    account: event.submitter.value === "all" ? undefined : account.value,
    with_others: with_others.checked,
  });
  outcome.innerHTML = await response.text();
});

form.addEventListener("focusin", ({ target }) => {
  const takesColumns = target.closest("[data-key=condition], [data-key=actions], [data-key=trigger]");
  if (takesColumns && target.matches("textarea, input:not([type])")) typedIn = target;
});

document.getElementById("columns").addEventListener("click", (event) => {
  const column = event.target.closest("button")?.value;
  if (!column || !typedIn.isConnected || typedIn.matches(":disabled")) return;
  const { value, selectionStart, selectionEnd } = typedIn;
  const before = value.slice(0, selectionStart);
  // In a note or a mail, a column counts only between braces.
  const isText = /^(note|text|subject|code)$/.test(typedIn.closest("[data-kind]").dataset.key);
  const bare = !isText || before.lastIndexOf("{") > before.lastIndexOf("}");
  typedIn.setRangeText(bare ? column : `{${column}}`, selectionStart, selectionEnd, "end");
  typedIn.focus();
  typedIn.dispatchEvent(new Event("input", { bubbles: true }));
});

document.getElementById("column-search").addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  document.querySelectorAll("#columns details").forEach((table, place) => {
    for (const button of table.querySelectorAll("button")) button.hidden = !button.value.includes(wanted);
    table.hidden = !table.querySelector("button:not([hidden])");
    table.open = wanted ? true : place === 0;
  });
});
