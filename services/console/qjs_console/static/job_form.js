// A job's form: its schedule in words as one types, and a warning once someone else has changed the job.

import { ask, element, sentence } from "./api.js";
import { definition, form } from "./definition.js";

const outlook = document.getElementById("outlook");
let latest = 0;

async function showOutlook() {
  const turn = ++latest;
  let parts;
  try {
    const { words, times } = await ask("POST", "outlooks", { name: form.dataset.name ?? "new", definition: definition() });
    parts = words ? [element("strong", "", sentence(words)), ...times.map((time) => element("span", "", time))] : [];
  } catch (error) {
    parts = [sentence(error.problems?.[0]?.cause ?? error.message)];
  }
  if (turn !== latest) return;
  outlook.replaceChildren(...parts);
  outlook.hidden = !parts.length;
}

if (!form.dataset.version) form.dataset.with = JSON.stringify({ hold: "INIT-SETUP" });
form.addEventListener("edited", showOutlook);
showOutlook();

addEventListener("refreshed", () => {
  const revision = document.getElementById("changed")?.dataset.revision;
  if (revision) document.getElementById("overtaken").hidden = revision === form.dataset.version || !!form.ariaBusy;
});
