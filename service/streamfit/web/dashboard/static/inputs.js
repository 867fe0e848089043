// What came in: rejected samples, predictions that wait for a label, and the features.

import { askModel } from "./api.js";
import { fill, h, panel, scroller, table } from "./dom.js";
import { clock, count, duration, number } from "./format.js";

const REJECTED_SHOWN = 20;
const CONTENT_CHARACTERS = 200;
const FIELDS_SHOWN = 100;
const LATE_OUTCOMES = {
  recorded: "Predictions recorded",
  unrecorded: "Predictions that could not be recorded",
  joined: "Learned with their label",
  defaulted: "Learned with the default label",
  expired: "Expired without a label",
  overflowed: "Pushed out at the limit",
  repeated: "Repeated ids",
  duplicate: "Duplicate labels",
  conflicting: "Conflicting labels",
  early: "Labels before their prediction",
  late: "Labels that came too late",
  unknown: "Labels for an unknown id",
};

export function rejectedPanel(name) {
  const [body, total] = [scroller("Rejected samples table"), h("span.muted")];
  let drawn;

  function row({ time, reason, content }) {
    const text = typeof content === "string" ? content : JSON.stringify(content);
    const excerpt = text.length > CONTENT_CHARACTERS ? `${text.slice(0, CONTENT_CHARACTERS)}…` : text;
    return [h("span", { title: new Date(time * 1000).toString() }, clock(time)), reason, h("code", excerpt)];
  }

  async function update(status) {
    const version = `${status.generation} ${status.rejected}`;
    if (version === drawn) return;
    const { rejected } = await askModel(name, `/rejected?limit=${REJECTED_SHOWN}`);
    fill(total, rejected.length > 0 && `the latest ${rejected.length} of ${count(status.rejected)}`);
    const none = h("p.empty", "No sample has been rejected.");
    fill(
      body,
      rejected.length ? table(["Time", "Reason", "Sample"], rejected.map(row), "table.prose") : none,
    );
    drawn = version;
  }

  return { element: panel("Rejected samples", { controls: total, wide: true }, body), update };
}

export function lateLabelsPanel() {
  const body = h("div.stack");
  const element = panel("Late labels", {}, body);

  function update({ late_labels: late, spec }) {
    const outcomes = Object.entries(LATE_OUTCOMES).filter(([outcome]) => late?.[outcome]);
    element.hidden = !late || (!outcomes.length && spec.label_wait == null);
    if (element.hidden) return;
    const notes = [
      "waiting",
      late.held > 0 && `${count(late.held)} with their label`,
      late.oldest_at != null && `the oldest for ${duration(Math.max(Date.now() / 1000 - late.oldest_at, 0))}`,
    ];
    fill(
      body,
      h("div.row", h("span.big", count(late.waiting)), h("span.muted", notes.filter(Boolean).join(", "))),
      table(
        [],
        outcomes.map(([outcome, text]) => [text, count(late[outcome])]),
      ),
    );
  }

  return { element, update };
}

export function featuresPanel() {
  const [body, usage, mistakes] = [scroller("Features table"), h("p.muted"), h("p.muted")];
  const element = panel("Features", {}, usage, mistakes, body);

  function update({ features, perceptron }) {
    element.hidden = !features?.fields.length;
    if (element.hidden) return;
    const { count: used, limit, nonzero, evicted, fields } = features;
    fill(
      usage,
      `${count(used)} of at most ${count(limit)}, ${count(nonzero)} non-zero weights, ${count(evicted)} evicted.`,
    );
    fill(
      mistakes,
      perceptron &&
        `Perceptron: ${count(perceptron.mistakes)} mistakes, radius ${number(perceptron.radius)}.`,
    );
    const row = ({ name, kind, center, scale }) => [h("bdi", name), kind, number(center), number(scale)];
    fill(body, table(["Name", "Kind", "Centre", "Scale"], fields.slice(0, FIELDS_SHOWN).map(row)));
  }

  return { element, update };
}
