// Chooses the view from the address, refreshes it, and shows the state of the connection.

import { hasToken, Refusal, setToken } from "./api.js";
import { redrawCharts } from "./chart.js";
import { fill } from "./dom.js";
import { clock } from "./format.js";
import { modelView } from "./model.js";
import { overview } from "./overview.js";

const REFRESH_MS = 1000;
const THEMES = ["auto", "light", "dark"];
const byId = (id) => document.getElementById(id);

let view, timer, lastHeard;

function open() {
  const name = location.hash.replace(/^#\/?/, "");
  view?.close?.();
  view = name ? modelView(name) : overview();
  document.title = name ? `${name} · streamfit` : "streamfit";
  byId("view").replaceChildren(...view.elements);
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  const [asked, started] = [view, performance.now()];
  const failure = await asked.refresh().then(
    () => null,
    (error) => error,
  );
  if (asked !== view) return;
  showConnection(failure);
  clearTimeout(timer);
  // A slow server is asked less often, and a hidden tab or a locked page not at all.
  const pause = Math.max(REFRESH_MS, failure ? 0 : performance.now() - started);
  if (!document.hidden && failure?.status !== 401) timer = setTimeout(refresh, pause);
}

function showConnection(failure) {
  const isLocked = failure?.status === 401;
  if (!failure) lastHeard = Date.now() / 1000;
  fill(byId("connection"), isLocked ? "Locked" : failure ? "Disconnected" : "Live");
  byId("connection").className = `chip ${isLocked ? "" : failure ? "critical" : "good"}`;
  byId("view").classList.toggle("stale", Boolean(failure));
  byId("view").hidden = isLocked;
  byId("sign-in").hidden = !isLocked;
  byId("refusal").hidden = !(isLocked && hasToken());
  byId("trouble").hidden = !failure || isLocked;
  if (isLocked) byId("token").select();
  else if (failure) fill(byId("trouble"), describe(failure));
}

function describe(failure) {
  if (!(failure instanceof Refusal)) console.warn(failure);
  const cause =
    failure instanceof Refusal ? `The server says: ${failure.message}.` : "The server can't be reached.";
  return `${cause} ${lastHeard ? `These figures are from ${clock(lastHeard)}. ` : ""}Trying again every second.`;
}

function showTheme(theme) {
  localStorage.setItem("streamfit-theme", theme);
  document.documentElement.style.colorScheme = theme === "auto" ? "" : theme;
  fill(byId("theme"), `Theme: ${theme}`);
  byId("theme").onclick = () => showTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]);
  redrawCharts();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  refresh();
});
addEventListener("hashchange", () => {
  open();
  byId("view").focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCharts);
showTheme(localStorage.getItem("streamfit-theme") ?? "auto");
open();
