// The token that lets this browser in, and the ticket that it is bought with.

export const TOKEN_KEY = "troupe.token";
const PATIENCE_MS = 5000;

export function storedToken() {
  return localStorage.getItem(TOKEN_KEY);
}

/**
 * Takes a ticket out of the address, so that no history or bookmark keeps it.
 * @param {string} route What the address holds in its place.
 */
export function takeTicket(route) {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket !== null) history.replaceState(null, "", `/${route}`);
  return ticket;
}

/**
 * Says whether the daemon gave a token for it, and throws if the daemon does not answer.
 * @param {string} ticket
 */
export async function redeem(ticket) {
  const answer = await ask({ method: "POST", body: ticket });
  if (answer.ok) localStorage.setItem(TOKEN_KEY, await answer.text());
  return answer.ok;
}

/**
 * A browser does not say why a WebSocket was refused, so this asks apart from it.
 * @param {string} token
 */
export async function isAccepted(token) {
  return (await ask({ headers: { Authorization: `Bearer ${token}` } })).ok;
}

/** @param {RequestInit} request */
async function ask(request) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const answer = await fetch("/token", { ...request, cache: "no-store", signal });
  if (!answer.ok && answer.status !== 401) throw new Error(`/token answered ${answer.status}`);
  return answer;
}
