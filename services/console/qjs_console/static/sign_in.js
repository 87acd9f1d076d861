// A one-time link has its code after the #.

import { complain, send } from "./api.js";

async function useLink() {
  const [code, main] = [location.hash.slice(1), document.querySelector("main")];
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    await send("POST", "session/link", { code });
    location.replace(main.dataset.then);
  } catch (error) {
    complain(error, main);
  }
}

addEventListener("hashchange", useLink);
useLink();
