// A report's dates, when they are given as a first and a last day.

const [between, first, last] = ["between", "first", "last"].map((id) => document.getElementById(id));

function showDays() {
  for (const field of document.querySelectorAll("[data-between]")) field.hidden = !between.selected;
  first.disabled = last.disabled = !between.selected;
  last.min = first.value;
  between.value = `${first.value}..${last.value}`;
}

document.getElementById("order").addEventListener("input", showDays);
showDays(); // the choice may have been made before this script came
