// The Test buttons of connections.

import "./pieces.js";
import { ask, element, sentence, whileBusy } from "./api.js";

function stages({ passed, failed }) {
  const list = element("ol", "stages", "");
  list.append(...passed.map((stage) => element("li", "pill good", `✓ ${sentence(stage)}`)));
  if (failed) list.append(element("li", "pill bad", `✗ ${sentence(failed)}`));
  return list;
}

async function test(card, path, body) {
  const place = card.querySelector(".tested");
  const refused = (error) => place.replaceChildren(element("p", "banner bad", sentence(error.message)));
  await whileBusy(card, async () => {
    place.replaceChildren(element("p", "muted", "Testing…"));
    const found = await ask("POST", path, body);
    const from = found.tried_from ? ` from ${found.tried_from}` : "";
    const verdict = found.failed ? `It failed at ${found.failed}${from}.` : `It works${from}.`;
    const said = element("p", `banner ${found.failed ? "bad" : "good"}`, `${verdict} ${found.answer}`);
    place.replaceChildren(stages(found), said);
  }, refused);
}

addEventListener("click", (event) => {
  const button = event.target.closest("[data-tests]");
  const machine = document.getElementById("machine")?.value || null;
  if (button) test(button.closest(".card"), button.dataset.tests, { machine });
});

document.querySelector("#test-mail form").addEventListener("submit", (event) => {
  event.preventDefault();
  event.target.closest("dialog").close();
  test(document.querySelector("#connections > [data-key=mail]"), "mail/test", { to: event.target.elements.to.value });
});

// Enter would otherwise put an unseen line break at the end of a password.
document.getElementById("secret-value").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});
