// QA by keyboard: a key presses whatever names it in `aria-keyshortcuts`.

const reason = document.getElementById("reason");

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === reason) return reason.blur();
  // A key that is held down would pass documents that nobody has seen.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, dialog")) return;
  const wanted = [...document.querySelectorAll("[aria-keyshortcuts]")].find(
    (one) => one.getAttribute("aria-keyshortcuts") === event.key.toUpperCase(),
  );
  if (!wanted) return;
  event.preventDefault();
  if (wanted.form) reason.focus();
  else wanted.click();
});
