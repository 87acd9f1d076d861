// The list of jobs: locating as one types, ticking, and the grid.

import { ask, complain, go } from "./api.js";
import { refresh } from "./live.js";

const [filters, selection, grid] = ["filters", "selection", "grid"].map((id) => document.getElementById(id));

if ("asYouType" in filters.dataset) {
  filters.addEventListener("input", () => {
    const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
    history.replaceState(null, "", `?${query}`);
    refresh().catch(() => {});
  });
}

function countTicks(event) {
  const ticks = [...selection.querySelectorAll("tbody input")];
  if (event.target.id === "every") ticks.forEach((tick) => (tick.checked = event.target.checked));
  const ticked = ticks.filter((tick) => tick.checked).length;
  const words = ticked ? `${ticked} ticked` : "Tick jobs to act on them";
  const label = document.getElementById("chosen");
  if (label.textContent !== words) label.textContent = words;
  document.getElementById("every").checked = ticked > 0 && ticked === ticks.length;
  selection.querySelector("fieldset").disabled = !ticked;
}

if (document.getElementById("every")) {
  selection.addEventListener("change", countTicks);
  addEventListener("refreshed", countTicks);
  addEventListener("pageshow", countTicks);
}

function valueOf(cell) {
  if (cell.type === "checkbox") return cell.checked;
  const items = cell.value.split(",").map((one) => one.trim()).filter(Boolean);
  if (cell.dataset.schedule) return { ...JSON.parse(cell.dataset.schedule), [cell.dataset.time]: items };
  return cell.dataset.sets === "machine" ? items : cell.value.trim() || null;
}

async function save(event) {
  event.preventDefault();
  const jobs = new Map();
  for (const cell of grid.querySelectorAll(".edited")) {
    const { job, revision } = cell.closest("tr").dataset;
    jobs.set(job, { revision, set: { ...jobs.get(job)?.set, [cell.dataset.sets]: valueOf(cell) } });
  }
  grid.querySelectorAll("[aria-invalid]").forEach((cell) => (cell.ariaInvalid = null));
  if (!jobs.size) return complain(new Error("nothing has been changed."), grid);
  try {
    const { changes, warnings } = await ask("PATCH", "jobs", { jobs: Object.fromEntries(jobs) });
    grid.querySelectorAll(".edited").forEach((cell) => cell.classList.remove("edited"));
    go(location.href, [`${changes.length} ${changes.length === 1 ? "job was" : "jobs were"} changed.`, ...warnings]);
  } catch (error) {
    complain(error, grid);
    for (const { path } of error.problems) {
      const cell = grid.querySelector(`[data-job="${CSS.escape(path[1])}"] [data-sets="${CSS.escape(path[2])}"]`);
      if (cell) cell.ariaInvalid = "true";
    }
    grid.querySelector("[aria-invalid]")?.focus();
  }
}

if (grid) {
  grid.addEventListener("submit", save);
  grid.addEventListener("input", ({ target: cell }) => {
    const edited = cell.type === "checkbox" ? cell.checked !== cell.defaultChecked : cell.value !== cell.defaultValue;
    cell.classList.toggle("edited", edited);
  });
  addEventListener("beforeunload", (event) => grid.querySelector(".edited") && event.preventDefault());
}
