// Loads the page once the daemon answers.

async function reloadIfUp() {
  try {
    await fetch("/manifest.webmanifest", { cache: "no-store" });
    location.reload();
  } catch {
    setTimeout(reloadIfUp, 1000);
  }
}

setTimeout(reloadIfUp, 1000);
