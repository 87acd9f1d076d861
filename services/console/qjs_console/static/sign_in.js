// A one-time link has its code after the #.

import { ask, complain, go } from "./api.js";

async function useLink() {
  const [code, form] = [location.hash.slice(1), document.getElementById("sign-in")];
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    const { messages } = await ask("POST", "session/link", { code });
    go(form.dataset.then, form.dataset.then === "/me" ? [] : messages);
  } catch (error) {
    complain(error, form);
  }
}

addEventListener("hashchange", useLink);
useLink();
