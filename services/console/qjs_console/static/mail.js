// Opening a mail marks it as read.

import { complain, send } from "./api.js";
import { refresh } from "./live.js";

send("POST", `inbox/${document.getElementById("mail").dataset.number}/read`).then(refresh, complain);
