// The service worker. It serves offline.html while the daemon is down, and never caches the page itself.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const CACHE_NAME = "offline";
const OFFLINE_PAGE = "/offline.html";
const CACHED_PATHS = [OFFLINE_PAGE, "/offline.js", "/styles/base.css", "/styles/shell.css", "/icon.svg"];

worker.addEventListener("install", (event) => event.waitUntil(install()));

worker.addEventListener("fetch", (event) => {
  const { request } = event;
  const fallbackPath = request.mode === "navigate" ? OFFLINE_PAGE : new URL(request.url).pathname;
  if (CACHED_PATHS.includes(fallbackPath)) event.respondWith(fetchWithFallback(request, fallbackPath));
});

async function install() {
  const cache = await caches.open(CACHE_NAME);
  await cache.addAll(CACHED_PATHS);
  await worker.skipWaiting();
}

/**
 * @param {Request} request
 * @param {string} fallbackPath
 */
async function fetchWithFallback(request, fallbackPath) {
  try {
    return await fetch(request);
  } catch {
    return (await caches.match(fallbackPath)) ?? Response.error();
  }
}
