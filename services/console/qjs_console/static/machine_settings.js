// Saves a machine's or a service's quiet hours, cap and alerts, as one definition.

import { complain, go, onSubmit, send, sentence } from "./api.js";
import { quietGrid } from "./quiet_grid.js";

const form = document.getElementById("settings");
const table = document.getElementById("week");
const note = document.getElementById("unsaved");
const grid = table && quietGrid(table);

const stripe = () => grid?.stripe([...form.querySelectorAll("[data-hours]:checked")].flatMap((one) => JSON.parse(one.dataset.hours)));

function definition() {
  const fields = new FormData(form);
  const given = (texts) => texts.map((text) => text.trim()).filter(Boolean);
  return {
    alerts: { lan: fields.getAll("lan"), mail: given(fields.get("mail").split("\n")) },
    ...(grid && { quiet_hours: [...grid.periods(), ...fields.getAll("exact"), ...given(fields.getAll("period"))] }),
    ...(fields.get("cap") && { cap: Number(fields.get("cap")) }),
  };
}

form.querySelector("[data-clears]")?.addEventListener("click", grid.clear);
form.addEventListener("input", () => {
  note.hidden = false;
  stripe();
});

function refused(error) {
  complain(error.problems?.length ? new Error(error.problems.map((one) => one.cause).join("\n")) : error, form);
}

onSubmit(form, async () => {
  const response = await send("PUT", form.dataset.address, { definition: definition(), version: form.dataset.version });
  const { changes, warnings } = await response.json();
  note.hidden = true;
  go(location.pathname, [changes.length ? "Saved." : "Nothing was changed.", ...warnings.map(sentence)]);
}, refused);

addEventListener("beforeunload", (event) => {
  if (note && !note.hidden) event.preventDefault();
});
stripe();
