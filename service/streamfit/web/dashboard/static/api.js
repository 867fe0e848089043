// The HTTP API. Paths are relative, so the dashboard also works under a proxy's prefix.

const TOKEN = "streamfit-token";
const TIMEOUT_MS = 15_000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

/** GET `v1/models` and then `path`, or POST the JSON text `body` there. */
export async function ask(path, body) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await fetch(`v1/models${path}`, { method: body ? "POST" : "GET", headers, body, signal });
  if (reply.ok) return reply.json();
  const { error } = await reply.json().catch(() => ({}));
  throw new Refusal(reply.status, error ?? `the server answered ${reply.status}`);
}

export const askModel = (name, path = "", body) => ask(`/${encodeURIComponent(name)}${path}`, body);
