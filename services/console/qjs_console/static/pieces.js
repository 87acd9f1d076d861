// Parts of a page that are filled in after it has come.
//
//   data-piece="/rules/columns"   holds that piece of HTML, which is fetched again after each action on the page.
//   data-at-once                  a form that is sent as soon as the page is there.
//   data-fills='{"name": "a"}'    with `data-opens`: values for the fields of that dialog, which forgets them on closing.

import "./actions.js";
import { element, send, sentence } from "./api.js";

async function fill(holder) {
  try {
    holder.innerHTML = await (await send("GET", holder.dataset.piece)).text();
  } catch (error) {
    holder.replaceChildren(element("p", "banner bad", sentence(error.message)));
  }
}

const fillAll = () => document.querySelectorAll("[data-piece]").forEach(fill);
addEventListener("done", fillAll);
fillAll();
document.querySelector("[data-at-once]")?.requestSubmit();

addEventListener("click", (event) => {
  const { opens, fills } = event.target.closest("[data-fills]")?.dataset ?? {};
  if (!fills) return;
  const dialog = document.getElementById(opens);
  const form = dialog.querySelector("form");
  for (const [name, value] of Object.entries(JSON.parse(fills))) form.elements[name].value = value;
  [...form.elements].find((field) => field.name && !field.value)?.focus();
  dialog.onclose = () => {
    form.reset();
    form.querySelector("[data-problems]").replaceChildren();
  };
});
