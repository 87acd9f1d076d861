// A new token or link is shown once. A new password is typed twice.

import { toast } from "./api.js";

const [dialog, shown] = ["once", "once-value"].map((id) => document.getElementById(id));

addEventListener("done", ({ target, detail }) => {
  if (detail.token) target.reset();
  if (!detail.token && !detail.path) return;
  shown.value = detail.token ?? (detail.public_url ?? location.origin).replace(/\/+$/, "") + detail.path;
  document.getElementById("once-help").textContent = detail.token
    ? "Copy this token now: it is not shown again. A program uses it as QJS_TOKEN."
    : `Give this link to them alone. It signs them in once, within ${detail.minutes} minutes.`;
  dialog.showModal();
  shown.select();
});

dialog.addEventListener("close", () => (shown.value = ""));

// A browser offers its clipboard only over HTTPS, or on its own computer.
document.getElementById("once-copy").hidden = !navigator.clipboard;
document.getElementById("once-copy").onclick = async () => {
  await navigator.clipboard.writeText(shown.value);
  dialog.close();
  toast("Copied.");
};

document.getElementById("password")?.addEventListener("input", ({ currentTarget: form }) => {
  const again = document.getElementById("again");
  again.setCustomValidity(again.value === form.elements.password.value ? "" : "The two passwords differ.");
});
