// The decision boundary over two numeric features. It is drawn from the model's own predictions on a
// grid, since preprocessing can bend it.

import { askModel } from "./api.js";
import { axis, Chart, xAxis } from "./chart.js";
import { colour, fill, h, panel } from "./dom.js";
import { number } from "./format.js";

const CELLS = 40;
const DEVIATIONS = 2.5;
const REFRESH_MS = 2000;
const TONES = ["contrast", "accent", "good", "third", "critical", "warning", "muted"];

export function boundaryPanel(name) {
  const chart = new Chart("The predicted class over the two numeric features", 270);
  const key = h("div.row.muted");
  const element = panel("Decision boundary", {}, chart.element, key);
  let cells, classes, drawn;

  async function update(status) {
    const fields = (status.features?.fields ?? []).filter(({ kind }) => kind === "numeric");
    element.hidden = fields.length !== 2 || status.spec.task === "regression";
    const version = `${status.generation} ${status.learned} ${status.spec.threshold}`;
    if (element.hidden || drawn?.version === version || Date.now() - drawn?.time < REFRESH_MS) return;
    const [xs, ys] = fields.map(steps);
    const grid = ys.flatMap((y) =>
      xs.map((x) => ({ features: { [fields[0].name]: x, [fields[1].name]: y } })),
    );
    cells = await askModel(name, "/predict", JSON.stringify(grid));
    const predicted = new Set(cells.map((cell) => cell.prediction));
    classes =
      status.classes.length > TONES.length
        ? status.classes.filter((label) => predicted.has(label))
        : status.classes;
    const range = (_, first, last) => [first, last];
    const options = {
      scales: { x: { time: false, range }, y: { range } },
      axes: [
        xAxis(number, { label: fields[0].name, space: 60 }),
        axis(number, { label: fields[1].name, size: 44 }),
      ],
      series: [{}, { paths: () => null, points: { show: false } }],
      legend: { show: false },
      cursor: { show: false },
      hooks: { drawAxes: [(plot) => paint(plot, cells, classes)] },
    };
    chart.draw(JSON.stringify(fields.map((field) => field.name)), options, [xs, ys]);
    const swatch = (label, i) => h("bdi.swatch", { "--swatch": `var(--${tone(i)})` }, String(label));
    fill(key, "Predicted class:", classes.slice(0, TONES.length).map(swatch));
    drawn = { version, time: Date.now() };
  }

  return { element, update };
}

const tone = (index) => TONES[Math.min(index, TONES.length - 1)];

function steps({ center, scale }) {
  const reach = DEVIATIONS * (scale || 1);
  return Array.from({ length: CELLS }, (_, i) => (center ?? 0) + reach * ((2 * i) / (CELLS - 1) - 1));
}

/** The lead of the likeliest class over the next. */
function sureness({ probability, probabilities }) {
  if (probability == null) return 1;
  const shares = probabilities ? Object.values(probabilities) : [probability, 1 - probability];
  const [first, second = 0] = shares.sort((a, b) => b - a);
  return first - second;
}

/** One pixel a cell, stretched over the plot. The colour fades where the model is unsure. */
function paint({ ctx, bbox }, cells, classes) {
  const pixels = new OffscreenCanvas(CELLS, CELLS).getContext("2d");
  const colours = classes.map((_, i) => colour(tone(i)));
  cells.forEach((cell, i) => {
    pixels.globalAlpha = 0.06 + 0.44 * sureness(cell);
    pixels.fillStyle = colours[classes.indexOf(cell.prediction)];
    pixels.fillRect(i % CELLS, CELLS - 1 - Math.floor(i / CELLS), 1, 1);
  });
  ctx.drawImage(pixels.canvas, 0.5, 0.5, CELLS - 1, CELLS - 1, bbox.left, bbox.top, bbox.width, bbox.height);
}
