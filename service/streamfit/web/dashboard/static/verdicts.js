// The three things to know of a model at a glance: is it learning, keeping up, and better than guessing?

import { h } from "./dom.js";

const has = (status, kind) => status.alerts.some((alert) => alert.kind === kind);

function learning(status) {
  if (has(status, "stalled")) return ["critical", "Stalled"];
  if (has(status, "diverged")) return ["critical", "Diverged"];
  if (status.paused) return ["warning", "Paused"];
  if (has(status, "no_worker")) return ["critical", "No worker"];
  if (has(status, "error_rising")) return ["warning", "Error rose"];
  if (status.throughput > 0) return ["good", "Learning"];
  return ["neutral", status.learned ? "Idle" : "No samples yet"];
}

function keepingUp(status) {
  if (status.stale_seconds != null) return ["neutral", "Backlog unknown"];
  if (has(status, "backlog_growing")) return ["warning", "Falling behind"];
  if (status.backlog && (status.paused || !status.worker)) return ["warning", "Samples wait"];
  return status.backlog_age > 2 ? ["neutral", "Catching up"] : ["good", "Keeping up"];
}

function quality({ trend }) {
  if (trend.beats_baseline == null) return ["neutral", "Too early to judge"];
  return trend.beats_baseline ? ["good", "Beats guessing"] : ["warning", "No better than guessing"];
}

export const verdicts = (status) =>
  [learning, keepingUp, quality]
    .map((judge) => judge(status))
    .map(([tone, text]) => h(`span.chip.${tone}`, text));

export const alerts = (status) => status.alerts.map((alert) => h(`p.alert.${alert.severity}`, alert.message));

export const method = ({ spec }) => `${spec.task} · ${spec.loss} · ${spec.optimizer}`;
