// The error curve, and throughput and backlog over time.

import { askModel } from "./api.js";
import { axis, Chart, fromZero, line, xAxis } from "./chart.js";
import { colour, fill, h, offer, panel, select } from "./dom.js";
import { clock, compact, count, FIGURES, mainFigures } from "./format.js";

const LEAST_SECONDS_SHOWN = 5;
const FLOW_POINTS = 300;

export function curvePanel(name) {
  const chart = new Chart("The model's error against the two baselines, by samples learned", 270);
  const [figures, spans] = [select("Figure", draw), select("Span", draw)];
  const empty = h("p.empty", "The curve starts with the first labelled sample.");
  const risesNote = h("p.muted");
  let history, throughput;

  function chosenCurve() {
    if (spans.value !== "live") return history.recent[spans.value] ?? history.overview;
    const lasts = (curve) => curve.step * curve.samples.length >= throughput * LEAST_SECONDS_SHOWN;
    const usable = history.recent.filter((curve) => curve.samples.length >= 10);
    const hasWrapped = (curve) => curve.samples[0] > curve.step;
    return usable.find((curve) => lasts(curve) || !hasWrapped(curve)) ?? usable.at(-1) ?? history.overview;
  }

  function draw() {
    const [curve, figure] = [chosenCurve(), figures.value];
    [chart.element.hidden, empty.hidden] = [!curve.samples.length, curve.samples.length > 0];
    if (!curve.samples.length) return;
    const isLog = !curve.step && curve.samples.at(-1) > 1000;
    const options = curveOptions(FIGURES[figure].show, isLog, (plot) => markRises(plot, history.rises));
    const data = [curve.samples, curve.model[figure], curve.mean[figure], curve.previous[figure]];
    chart.draw(`${figure} ${isLog}`, options, data);
  }

  async function update(status) {
    [history, throughput] = [await askModel(name, "/history"), status.throughput ?? 0];
    offer(
      figures,
      mainFigures(status.spec).map((figure) => [figure, FIGURES[figure].name]),
    );
    const steps = history.recent.map(({ step }, i) => [String(i), `Steps of ${compact(step)}`]);
    offer(spans, [["live", "Latest"], ["all", "Since the start"], ...steps]);
    fill(risesNote, describeRises(status.trend));
    draw();
  }

  const element = panel(
    "Error as it learns",
    { controls: [figures, spans], wide: true },
    chart.element,
    empty,
    risesNote,
  );
  return { element, update };
}

/** On a fast stream an alert can come and clear between two refreshes. */
function describeRises({ rises, latest_rises: latest, figure }) {
  if (!rises) return null;
  const times = rises === 1 ? "once," : `${count(rises)} times, most recently`;
  return `${FIGURES[figure].name} has risen ${times} near sample ${count(latest.at(-1).raised_at)}.`;
}

function curveOptions(show, isLog, drawBehind) {
  const range = (_, first, last) => [first === last ? 0 : first, last];
  const splits = (_, __, first, last) =>
    Array.from({ length: 13 }, (_, power) => 10 ** power).filter((tick) => tick >= first && tick <= last);
  // Far into a stream, short tick labels would all read the same.
  const values = (_, ticks) => ticks.map(new Set(ticks.map(compact)).size < ticks.length ? count : compact);
  return {
    scales: { x: { time: false, distr: isLog ? 3 : 1, range }, y: fromZero },
    axes: [xAxis(compact, isLog ? { splits } : { values, space: 100 }), axis(show, { size: 56 })],
    series: [
      line("Samples", "muted", count),
      line("Model", "accent", show, { fill: () => colour("accent", 0.1) }),
      line("Running mean", "muted", show, { width: 1.25, dash: [5, 4] }),
      line("Previous label", "third", show, { width: 1.25, dash: [2, 3] }),
    ],
    hooks: { drawAxes: [drawBehind] },
  };
}

function markRises(plot, rises) {
  const { ctx, bbox } = plot;
  const { min, max } = plot.scales.x;
  ctx.save();
  ctx.font = `600 ${11 * devicePixelRatio}px Inter, system-ui, sans-serif`;
  [ctx.textAlign, ctx.textBaseline] = ["left", "top"];
  for (const { raised_at: start, cleared_at: end } of rises) {
    if (start > max || (end ?? max) < min) continue;
    const [left, right] = [Math.max(start, min), Math.min(end ?? max, max)].map((x) =>
      plot.valToPos(x, "x", true),
    );
    ctx.fillStyle = colour("contrast", 0.13);
    ctx.fillRect(left, bbox.top, right - left, bbox.height);
    ctx.fillStyle = colour("contrast");
    ctx.fillRect(left, bbox.top, devicePixelRatio, bbox.height);
    if (right - left > 40 * devicePixelRatio)
      ctx.fillText("alert", left + 6 * devicePixelRatio, bbox.top + 4);
  }
  ctx.restore();
}

export function flowPanel() {
  const chart = new Chart("Throughput and backlog over time", 190);
  const columns = [[], [], []];
  const options = {
    scales: {
      x: { time: false, range: (_, first, last) => [Math.min(first, last - 20), last] },
      y: fromZero,
      entries: { range: (_, least, most) => [0, Math.max(most * 1.08, 10)] },
    },
    axes: [
      xAxis(clock),
      axis(compact, { size: 44 }),
      axis(compact, {
        scale: "entries",
        side: 1,
        size: 40,
        grid: { show: false },
        stroke: () => colour("contrast"),
      }),
    ],
    series: [
      line("Time", "muted", clock),
      line("Samples a second", "accent", compact, { fill: () => colour("accent", 0.1) }),
      line("Backlog", "contrast", count, { scale: "entries" }),
    ],
  };

  function update(status) {
    [Date.now() / 1000, status.throughput ?? 0, status.backlog].forEach((value, i) => {
      columns[i] = [...columns[i].slice(1 - FLOW_POINTS), value];
    });
    chart.draw("flow", options, [...columns]);
  }

  const controls = h("span.muted", "since this page opened");
  return { element: panel("Throughput and backlog", { controls }, chart.element), update };
}
