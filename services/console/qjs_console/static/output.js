// A run's output: opened at its end, and followed until the run has ended.

import { send } from "./api.js";

const KEPT = 200_000;
const pane = document.getElementById("output");
const decoder = new TextDecoder();
let text = "";

function show(more) {
  const atEnd = pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 24;
  text += more;
  if (text.length > KEPT) document.getElementById("cut").hidden = false;
  text = text.slice(-KEPT);
  // Colours and the like mean nothing outside a terminal.
  pane.textContent = text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "").replace(/\r\n?/g, "\n");
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

async function follow(place) {
  try {
    const response = await send("GET", `runs/${pane.dataset.run}/output?${place}`);
    const bytes = await response.arrayBuffer();
    const [attempt, offset, status] = ["Attempt", "Offset", "Status"].map((name) => response.headers.get(`QJS-${name}`));
    if (place.startsWith("tail") && (attempt > 1 || offset > bytes.byteLength)) document.getElementById("cut").hidden = false;
    if (bytes.byteLength) show(decoder.decode(bytes, { stream: true }));
    else if (["SUCCESS", "ERROR", "SKIPPED", "RAN"].includes(status)) return;
    place = `attempt=${attempt}&offset=${offset}`;
  } catch {
    // The page says that the connection is lost, and this tries again.
  }
  setTimeout(follow, document.hidden ? 3000 : 300, place);
}

follow(`tail=${KEPT}`);
