// Takes docs/page.png anew: TROUPE_BIN=target/debug/troupe node tests/page/screenshot.mjs

import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { LAUNCH } from "./kit/browser.mjs";
import { Daemon } from "./kit/daemon.mjs";
import { FILES, play } from "./kit/scene.mjs";

const daemon = await Daemon.create(FILES);
const browser = await chromium.launch(LAUNCH);
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  const link = await daemon.link();
  await page.goto(link);
  await page.goto(new URL(`#/session/${await play(daemon)}/timeline`, link).href);
  await page.getByText("1 asking").waitFor();
  await page.locator(".span", { hasText: "Request 2" }).click();
  await page.screenshot({ path: fileURLToPath(new URL("../../docs/page.png", import.meta.url)) });
} finally {
  await browser.close();
  await daemon.remove();
}
