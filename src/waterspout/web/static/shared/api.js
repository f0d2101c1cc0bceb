// Talks to the server. Every URL is relative, so the page works under any sub-path.

import { stored } from "./stored.js";
import { settings } from "./view.js";

const PATIENCE_MS = 30_000;
// A lone dashboard needs only its cookie. It often gets the UI's port, and so must not overwrite the UI's token.
const token = settings.page === "ui" ? stored(`token ${location.pathname}`) : null;

/** Moves the link's token out of the address bar, where it would be copied and shared by accident. */
export function keepToken() {
  const offered = new URLSearchParams(location.search).get("token");
  if (!offered) return;
  token?.set(offered);
  history.replaceState(null, "", location.pathname + location.hash);
}

export function get(path, parameters = {}) {
  return ask(path + queryString(parameters), { signal: AbortSignal.timeout(PATIENCE_MS) });
}

export function post(path, order = {}) {
  return ask(path, { method: "POST", body: JSON.stringify(order) });
}

/** Leaves out what is empty. */
export function queryString(parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""));
  return query.size ? `?${query}` : "";
}

async function ask(url, options) {
  const headers = token?.get() ? { "X-Waterspout-Token": token.get() } : {};
  const response = await fetch(url, { ...options, headers }).catch(() => null);
  if (response?.ok) return response.json();
  // These three come from a proxy, with a page of its own.
  if (!response || [502, 503, 504].includes(response.status)) throw new Error("The server doesn't answer.");
  throw new Error(await response.text());
}
