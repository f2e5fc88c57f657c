import { App } from "./app.js";
import { Connection } from "./daemon/connection.js";
import { takeTicket, TOKEN_KEY } from "./daemon/token.js";
import { START_LINK } from "./route.js";
import { applyTheme } from "./ui/theme.js";

applyTheme();
const connection = new Connection();
const app = new App(connection);
document.body.replaceChildren(app.node);
connection.connect(takeTicket(START_LINK));
app.route();

addEventListener("hashchange", ({ oldURL }) => {
  const ticket = takeTicket(new URL(oldURL).hash);
  if (ticket !== null) connection.connect(ticket);
  app.route();
});

addEventListener("storage", ({ key }) => {
  if (key === TOKEN_KEY && connection.state !== "open") connection.connect();
  applyTheme();
});

registerWorker().catch((error) => console.warn("With the daemon down, this page will not load:", error));

async function registerWorker() {
  // The policy takes no script's address as a plain string. This one lets through a single address.
  const types = /** @type {any} */ (globalThis).trustedTypes;
  const createScriptURL = () => "/worker.js";
  const policy = types?.createPolicy("worker", { createScriptURL }) ?? { createScriptURL };
  await navigator.serviceWorker?.register(policy.createScriptURL(""));
}
