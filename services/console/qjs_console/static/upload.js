// Sending a file to be checked, or loaded.

import { onSubmit, send, toast } from "./api.js";
import { refresh } from "./live.js";

const form = document.getElementById("upload");
const { format, file, again } = form.elements;

function nameColumns() {
  const { columns } = format.selectedOptions[0].dataset;
  document.getElementById("headings").textContent = columns && `Its columns: ${columns}.`;
}

format.addEventListener("change", nameColumns);
nameColumns();

onSubmit(form, async (event) => {
  const [chosen] = file.files;
  const checkOnly = event.submitter.value === "check";
  const { mostMb } = form.dataset;
  if (chosen.size > mostMb * 2 ** 20) throw new Error(`that file is larger than ${mostMb} MB.`);
  // A browser will not read a file that has been saved again since it was chosen, as after mending its errors.
  await chosen.slice(0, 1).arrayBuffer().catch(() => {
    file.value = "";
    throw new Error("that file has changed since you chose it. Choose it again.");
  });
  const query = new URLSearchParams({ name: chosen.name, dry_run: checkOnly, again: again.checked });
  await send("POST", `formats/${encodeURIComponent(format.value)}/uploads?${query}`, chosen);
  toast(`${chosen.name} is sent. What becomes of it is shown in the list.`);
  if (!checkOnly) [file.value, again.checked] = ["", false];
  await refresh().catch(() => {});
});
