// The page's entry point.

import { App } from "./app.js";
import { DaemonClient } from "./daemon/client.js";
import { takeTicket, TOKEN_KEY } from "./daemon/token.js";
import { applyTheme } from "./ui/theme.js";
import { START_LINK } from "./util/route.js";

applyTheme();
const client = new DaemonClient();
const app = new App(client);
document.body.replaceChildren(app.node);
client.connect(takeTicket(START_LINK));
app.showCurrentRoute();

addEventListener("hashchange", ({ oldURL }) => {
  const ticket = takeTicket(new URL(oldURL).hash);
  if (ticket !== null) client.connect(ticket);
  app.showCurrentRoute();
});

// Another tab may have stored a new token or theme.
addEventListener("storage", ({ key }) => {
  if (key === TOKEN_KEY && client.state !== "open") client.connect();
  applyTheme();
});

registerWorker().catch((error) => console.warn("With the daemon down, this page will not load:", error));

async function registerWorker() {
  // The content security policy requires a trusted type for a script's URL. This policy makes only one URL.
  const { trustedTypes } = /** @type {any} */ (globalThis);
  const createScriptURL = () => "/worker.js";
  const policy = trustedTypes?.createPolicy("worker", { createScriptURL }) ?? { createScriptURL };
  await navigator.serviceWorker?.register(policy.createScriptURL(""));
}
