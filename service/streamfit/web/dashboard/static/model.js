// One model in full. Each panel is {element, update(status)}, and fetches whatever else it needs.

import { askModel } from "./api.js";
import { boundaryPanel } from "./boundary.js";
import { closeCharts } from "./chart.js";
import { curvePanel, flowPanel } from "./curves.js";
import { fill, h } from "./dom.js";
import { compact, count, duration, FIGURES, mainFigures } from "./format.js";
import { featuresPanel, lateLabelsPanel, rejectedPanel } from "./inputs.js";
import { calibrationPanel, confusionPanel, figuresPanel } from "./quality.js";
import { alerts, method, verdicts } from "./verdicts.js";
import { trialPanel, weightsPanel } from "./weights.js";

const PANELS = [
  curvePanel,
  boundaryPanel,
  figuresPanel,
  confusionPanel,
  calibrationPanel,
  weightsPanel,
  flowPanel,
  trialPanel,
  rejectedPanel,
  lateLabelsPanel,
  featuresPanel,
];

export function modelView(name) {
  const panels = PANELS.map((build) => build(name));
  const [subtitle, chips, tiles] = [h("span.muted"), h("div.row"), h("div.tiles")];
  const notices = h("div.stack", { "aria-live": "polite" });
  const grid = h(
    "div.grid",
    { hidden: "" },
    panels.map(({ element }) => element),
  );
  const title = h("div.row", h("a", { href: "#/" }, "Models"), h("span.muted", "/"), h("h1", name), subtitle);

  async function refresh() {
    const status = await askModel(name).catch((error) => {
      if (![404, 422].includes(error.status)) throw error;
    });
    grid.hidden = !status;
    fill(subtitle, status && method(status));
    fill(chips, status && verdicts(status));
    fill(tiles, status && [figureTiles(status), flowTiles(status)]);
    if (!status) return fill(notices, h("p.alert.warning", `There is no model named ${name}.`));
    fill(notices, staleNotice(status), alerts(status));
    await Promise.all(panels.map((panel) => panel.update(status)));
  }

  return { elements: [h("div.row.spread", title, chips), notices, tiles, grid], refresh, close: closeCharts };
}

const tile = (title, value, note) =>
  h("div.panel", h("p.muted", title), h("p.big", value), h("p.muted", note));

function staleNotice({ stale_seconds: stale }) {
  return (
    stale != null &&
    h("p.alert.critical", `Redis can't be reached. These figures are ${duration(stale)} old.`)
  );
}

function figureTiles({ spec, window, metrics }) {
  const [first, second = "precision"] = mainFigures(spec);
  return [first, second].map((figure) => {
    const { name, show } = FIGURES[figure];
    const guess = window.baselines.mean[figure];
    const note = guess == null ? `all samples: ${show(metrics[figure])}` : `guessing: ${show(guess)}`;
    return tile(`${name}, last ${compact(spec.window)}`, show(window[figure]), note);
  });
}

function flowTiles(status) {
  const learned = status.learned < 1e9 ? count(status.learned) : compact(status.learned);
  const waited = status.backlog ? `entries, oldest ${duration(status.backlog_age)}` : "entries";
  const isStale = status.stale_seconds != null;
  const lost = isStale ? "" : `, ${count(status.lost)} lost`;
  const fromRedis = [
    ["Throughput", compact(status.throughput ?? 0), "samples a second"],
    ["Backlog", count(status.backlog), waited],
    ["Checkpoint age", duration(status.checkpoint_age), status.worker ? `by ${status.worker}` : "no worker"],
  ];
  return [
    tile("Learned", learned, `${count(status.rejected)} rejected${lost}`),
    ...fromRedis.map(([title, ...facts]) => (isStale ? tile(title, "–", "unknown") : tile(title, ...facts))),
  ];
}
