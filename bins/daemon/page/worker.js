// Gives an installed app something to say while the daemon is down. The page itself is never cached.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const CACHE = "offline";
const FILES = ["/offline.html", "/offline.js", "/styles/base.css", "/styles/shell.css", "/icon.svg"];

worker.addEventListener("install", (event) => {
  event.waitUntil(
    caches
      .open(CACHE)
      .then((cache) => cache.addAll(FILES))
      .then(() => worker.skipWaiting()),
  );
});

worker.addEventListener("fetch", (event) => {
  const { pathname } = new URL(event.request.url);
  const standIn = event.request.mode === "navigate" ? FILES[0] : pathname;
  if (!FILES.includes(standIn)) return;
  event.respondWith(
    fetch(event.request).catch(async () => (await caches.match(standIn)) ?? Response.error()),
  );
});
