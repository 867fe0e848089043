// What the model goes by: its strongest weights, and each feature's part in a prediction.

import { askModel, Refusal } from "./api.js";
import { fill, h, panel } from "./dom.js";
import { number, percent } from "./format.js";

const SHOWN = 10;
const REFRESH_MS = 3000;

function bars(entries) {
  const largest = Math.max(...entries.map(([, value]) => Math.abs(value))) || 1;
  const row = ([name, value]) => [
    h("bdi", { title: name }, name),
    h("div.track", h(value < 0 ? "div.bar.negative" : "div.bar", { "--share": Math.abs(value) / largest })),
    h("data", { value }, number(value)),
  ];
  return h("div.bars", entries.map(row));
}

export function weightsPanel(name) {
  const body = h("div");
  let drawn;

  async function update(status) {
    const version = `${status.generation} ${status.learned}`;
    if (drawn?.version === version || Date.now() - drawn?.time < REFRESH_MS) return;
    const { weights } = await askModel(name, `/weights?limit=${SHOWN}`);
    const named = (row) => [row.class == null ? row.name : `${row.name} → ${row.class}`, row.weight];
    // A multiclass model's list starts with a bias for every class.
    const strongest = status.spec.task === "multiclass" ? weights.slice(-SHOWN) : weights;
    fill(body, status.learned ? bars(strongest.map(named)) : h("p.empty", "Nothing is learned yet."));
    drawn = { version, time: Date.now() };
  }

  return { element: panel("Strongest weights", {}, body), update };
}

export function trialPanel(name) {
  const input = h("textarea", {
    rows: 4,
    spellcheck: "false",
    "aria-label": "Features as JSON",
    placeholder: '{"price": 3.5}',
  });
  const result = h("div.stack", { "aria-live": "polite" });
  const form = h(
    "form.stack",
    input,
    h("div.row", h("button.primary", "Predict"), h("span.muted", "Nothing is learned from it.")),
  );

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    try {
      JSON.parse(input.value);
      // The text goes as typed: a trip through JavaScript's numbers would round long ids.
      fill(
        result,
        explanation(await askModel(name, "/predict?explain=true", `{"features": ${input.value}}`)),
      );
    } catch (error) {
      const prefix =
        error instanceof SyntaxError ? "This is not JSON: " : error instanceof Refusal ? "" : "No answer: ";
      fill(result, h("p.problem", prefix + error.message));
    }
  });

  function update({ features }) {
    if (input.defaultValue || !features?.fields.length) return;
    const example = ({ name, kind, center }) => [
      name,
      kind === "numeric" ? Number((center ?? 0).toPrecision(3)) : "",
    ];
    input.defaultValue = JSON.stringify(Object.fromEntries(features.fields.slice(0, 20).map(example)));
  }

  return { element: panel("Try a prediction", {}, form, result), update };
}

function explanation({ prediction, probability, score, explanation: { bias, contributions, unseen } }) {
  const strongest = Object.entries(contributions).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  const details = [probability != null && `probability ${percent(probability)}`, `score ${number(score)}`];
  const shown =
    typeof prediction === "number" && !Number.isInteger(prediction) ? number(prediction) : String(prediction);
  return [
    h("div.row", h("output.big", shown), h("span.muted", details.filter(Boolean).join(", "))),
    bars([...strongest.slice(0, SHOWN), ["(bias)", bias]]),
    unseen.length > 0 && h("p.muted", `Never seen: ${unseen.join(", ")}`),
  ];
}
