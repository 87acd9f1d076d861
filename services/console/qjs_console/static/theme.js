// Not a module, so that it runs before the first paint. Until someone chooses, the computer's own setting holds.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

addEventListener("click", (event) => {
  if (!event.target.closest("[data-theme-switch]")) return;
  const shown = localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  document.documentElement.dataset.theme = localStorage.theme = shown === "dark" ? "light" : "dark";
});
