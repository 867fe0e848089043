// How good the predictions are: every figure, the confusion matrix, and calibration.

import { axis, Chart, line, xAxis } from "./chart.js";
import { colour, fill, h, offer, panel, scroller, select, table } from "./dom.js";
import { compact, FIGURES, percent } from "./format.js";

/** A panel that shows either the window's metrics or those of all samples, while `applies` to them. */
function spanPanel(title, applies, draw, ...body) {
  let status;
  const spans = select(`Span of ${title.toLowerCase()}`, () => update(status));
  const element = panel(title, { controls: spans }, body);

  function update(latest) {
    status = latest;
    offer(spans, [
      ["window", `Last ${compact(status.spec.window)}`],
      ["metrics", "All samples"],
    ]);
    element.hidden = !applies(status[spans.value]);
    if (!element.hidden) draw(status[spans.value], status.served?.[spans.value]);
  }

  return { element, update };
}

export function figuresPanel() {
  const body = h("div");

  function draw(metrics, served) {
    const { mean, previous } = metrics.baselines;
    const columns = Object.entries({
      Model: metrics,
      Served: served,
      "Running mean": mean,
      "Previous label": previous,
    }).filter(([, figures]) => figures);
    const rows = Object.entries(FIGURES)
      .filter(([figure]) => metrics[figure] != null)
      .map(([figure, { name, show }]) => [name, ...columns.map(([, figures]) => show(figures[figure]))]);
    fill(body, table(["", ...columns.map(([name]) => name)], rows));
  }

  return spanPanel("Metrics", (metrics) => metrics.samples, draw, body);
}

export function confusionPanel() {
  const body = scroller("Confusion matrix table");

  function draw({ confusion: { classes, other, matrix } }) {
    const names = [...classes.map(String), ...(other ? ["(other)"] : [])];
    const header = (name, scope) => h("th", { scope, title: name }, name);
    const rows = matrix.map((row, truth) => {
      const total = row.reduce((sum, weight) => sum + weight) || 1;
      const cell = (weight, predicted) =>
        h(predicted === truth ? "td.right" : "td", { "--share": weight / total }, compact(weight));
      return h("tr", header(names[truth], "row"), row.map(cell));
    });
    const head = h(
      "thead",
      h(
        "tr",
        h("th"),
        names.map((name) => header(name, "col")),
      ),
    );
    fill(body, h("table.confusion", { "--classes": names.length }, head, h("tbody", rows)));
  }

  const note = h("p.muted", "Rows are true classes, and columns predicted ones.");
  return spanPanel("Confusion matrix", (metrics) => metrics.confusion, draw, body, note);
}

export function calibrationPanel() {
  const chart = new Chart("The share that was positive, by predicted probability", 200);
  let reach = 1;
  const options = {
    scales: { x: { time: false, range: () => [0, reach] }, y: { range: () => [0, reach] } },
    axes: [xAxis(percent, { space: 50, label: "Predicted" }), axis(percent, { size: 48, label: "Observed" })],
    series: [
      {},
      line("Observed", "accent", percent, { points: { show: true, size: 7, fill: () => colour("accent") } }),
    ],
    legend: { show: false },
    cursor: { show: false },
    hooks: { drawAxes: [drawDiagonal] },
  };

  function draw({ calibration }) {
    // A bin of a few samples is only noise.
    const total = calibration.reduce((sum, bin) => sum + bin.weight, 0);
    const bins = calibration.filter((bin) => bin.weight >= total / 200);
    const data = [bins.map((bin) => bin.predicted), bins.map((bin) => bin.observed)];
    reach = Math.min(1, 1.1 * Math.max(...data.flat(), 0.001));
    chart.draw("calibration", options, data);
  }

  const note = h("p.muted", "On the diagonal, the probabilities can be trusted.");
  return spanPanel("Calibration", (metrics) => metrics.calibration, draw, chart.element, note);
}

function drawDiagonal({ ctx, bbox }) {
  ctx.save();
  ctx.strokeStyle = colour("muted");
  ctx.setLineDash([5, 4]);
  ctx.stroke(new Path2D(`M${bbox.left} ${bbox.top + bbox.height} l${bbox.width} ${-bbox.height}`));
  ctx.restore();
}
