// Regenerates docs/page.png: TROUPE_BIN=target/debug/troupe node tests/page/screenshot.mjs

import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { LAUNCH_OPTIONS } from "./kit/browser.mjs";
import { Daemon } from "./kit/daemon.mjs";
import { FILES, runScenario } from "./kit/screenshot-scenario.mjs";

const daemon = await Daemon.create(FILES);
const browser = await chromium.launch(LAUNCH_OPTIONS);
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  const link = await daemon.link();
  await page.goto(link);
  const sessionId = await runScenario(daemon);
  await page.goto(new URL(`#/session/${sessionId}/timeline`, link).href);
  await page.getByText("1 asking").waitFor();
  await page.locator(".span", { hasText: "Request 2" }).click();
  await page.screenshot({ path: fileURLToPath(new URL("../../docs/page.png", import.meta.url)) });
} finally {
  await browser.close();
  await daemon.remove();
}
