// Stores the token that authenticates this browser, and gets it in exchange for a one-time ticket.

export const TOKEN_KEY = "troupe.token";
const TIMEOUT_MS = 5000;

export function storedToken() {
  return localStorage.getItem(TOKEN_KEY);
}

/**
 * Removes the ticket from the URL, so that no history or bookmark keeps it. Returns the ticket, if any.
 * @param {string} replacement The fragment that takes the ticket's place.
 */
export function takeTicket(replacement) {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket !== null) history.replaceState(null, "", `/${replacement}`);
  return ticket;
}

/**
 * Returns whether the daemon gave a token for the ticket. Throws if the daemon does not answer.
 * @param {string} ticket
 */
export async function redeemTicket(ticket) {
  const response = await fetchTokenEndpoint({ method: "POST", body: ticket });
  if (response.ok) localStorage.setItem(TOKEN_KEY, await response.text());
  return response.ok;
}

/**
 * Checks a token over HTTP, because a browser does not say why a WebSocket was refused.
 * @param {string} token
 */
export async function isTokenValid(token) {
  const response = await fetchTokenEndpoint({ headers: { Authorization: `Bearer ${token}` } });
  return response.ok;
}

/** @param {RequestInit} request */
async function fetchTokenEndpoint(request) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch("/token", { ...request, cache: "no-store", signal });
  if (!response.ok && response.status !== 401) throw new Error(`/token answered ${response.status}`);
  return response;
}
