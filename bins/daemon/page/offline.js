// Runs in offline.html, and loads the real page once the daemon answers.

const RETRY_MS = 1000;

async function reloadIfUp() {
  try {
    await fetch("/manifest.webmanifest", { cache: "no-store" });
    location.reload();
  } catch {
    setTimeout(reloadIfUp, RETRY_MS);
  }
}

setTimeout(reloadIfUp, RETRY_MS);
