// Numbers as people read them.

const formatter = (options) => {
  const format = new Intl.NumberFormat("en", options).format;
  return (value) => (value == null ? "–" : format(value));
};

export const count = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 3 });
const plain = formatter({
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export function number(value) {
  const size = Math.abs(value);
  return value && (size < 1e-4 || size >= 1e7) ? value.toExponential(1) : plain(value);
}

export function duration(seconds) {
  if (seconds == null) return "–";
  const [unit, size] = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${(seconds / size).toFixed(seconds < 10 ? 1 : 0)} ${unit}`;
}

export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en", { hourCycle: "h23" });

export const FIGURES = {
  error: { name: "Error rate", show: percent },
  log_loss: { name: "Log loss", show: number },
  mae: { name: "MAE", show: number },
  rmse: { name: "RMSE", show: number },
  r2: { name: "R²", show: number },
  roc_auc: { name: "ROC AUC", show: number },
  pr_auc: { name: "PR AUC", show: number },
  precision: { name: "Precision", show: percent },
  recall: { name: "Recall", show: percent },
};

/** The figures that a model's curve can show, the main one first. */
export function mainFigures(spec) {
  if (spec.task === "regression") return ["mae", "rmse"];
  return spec.loss === "logistic" ? ["error", "log_loss"] : ["error"];
}
