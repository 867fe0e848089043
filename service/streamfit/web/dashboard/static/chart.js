// uPlot in the page's colours, at the width of its panel.

import { colour, h } from "./dom.js";

const charts = new Set();

export const redrawCharts = () => charts.forEach((chart) => chart.plot?.redraw(false, true));

export function closeCharts() {
  charts.forEach((chart) => chart.close());
  charts.clear();
}

export class Chart {
  constructor(label, height) {
    this.element = h("div.plot", { role: "img", "aria-label": label });
    this.height = height;
    this.observer = new ResizeObserver(() => this.plot?.setSize(this.size()));
    this.observer.observe(this.element);
    charts.add(this);
  }

  size() {
    return { width: this.element.clientWidth || 300, height: this.height };
  }

  /** Draws `data`. The plot is built anew from `options` only when `kind` changes. */
  draw(kind, options, data) {
    if (!charts.has(this)) return;
    if (this.plot && kind === this.kind) return this.plot.setData(data);
    this.plot?.destroy();
    this.kind = kind;
    const cursor = { y: false, drag: { x: false } };
    this.plot = new uPlot({ ...this.size(), cursor, ...options }, data, this.element);
  }

  close() {
    this.observer.disconnect();
    this.plot?.destroy();
  }
}

export function axis(show, options = {}) {
  return {
    stroke: () => colour("muted"),
    font: "11px Inter, system-ui, sans-serif",
    labelFont: "12px Inter, system-ui, sans-serif",
    labelSize: 18,
    grid: { stroke: () => colour("line"), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map((tick) => (tick == null ? null : show(tick))),
    ...options,
  };
}

export const xAxis = (show, options = {}) => axis(show, { size: 26, space: 80, ...options });

export function line(label, tone, show, options = {}) {
  const value = (_, number) => (number == null ? "" : show(number));
  return { label, stroke: () => colour(tone), width: 2, points: { show: false }, value, ...options };
}

export const fromZero = { range: (_, least, most) => [0, most > 0 ? most * 1.08 : 1] };
