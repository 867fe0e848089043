// All models at a glance.

import { ask } from "./api.js";
import { fill, h } from "./dom.js";
import { compact, count, FIGURES, mainFigures } from "./format.js";
import { alerts, method, verdicts } from "./verdicts.js";

const MOST_CARDS = 60;

export function overview() {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
  });
  const [summary, orphans, grid, more] = [h("span.muted"), h("div.stack"), h("div.cards"), h("p.muted")];
  const heading = h("div.row.spread", { hidden: "" }, h("div.row", h("h1", "Models"), summary), filter);
  const welcome = firstSteps();
  const links = new Map();
  let models = [];

  // A card's link is kept from one refresh to the next, or it would lose the keyboard's focus.
  function card(status) {
    if (!links.has(status.name)) links.set(status.name, h("a.panel.card", { href: `#/${status.name}` }));
    fill(links.get(status.name), cardContent(status));
    return links.get(status.name);
  }

  function show() {
    const matching = models.filter(({ name }) => name.toLowerCase().includes(filter.value.toLowerCase()));
    const cards = matching.slice(0, MOST_CARDS).map(card);
    if (cards.length !== grid.children.length || cards.some((link, i) => link !== grid.children[i])) {
      const focused = document.activeElement;
      grid.replaceChildren(...cards);
      focused.focus({ preventScroll: true });
    }
    fill(more, cards.length < models.length && `Showing ${cards.length} of ${count(models.length)}.`);
  }

  async function refresh() {
    const reply = await ask("");
    models = reply.models.sort((a, b) => !a.alerts.length - !b.alerts.length || a.name.localeCompare(b.name));
    const troubled = models.filter((status) => status.alerts.length).length;
    fill(summary, `${count(models.length)} in all, ${troubled ? count(troubled) : "none"} with alerts`);
    fill(orphans, reply.streams_without_model.length > 0 && orphanNotice(reply.streams_without_model));
    [heading.hidden, welcome.hidden] = [!models.length, models.length > 0];
    show();
  }

  filter.addEventListener("input", show);
  return { elements: [heading, orphans, grid, more, welcome], refresh };
}

function cardContent(status) {
  const [figure] = mainFigures(status.spec);
  const { name, show } = FIGURES[figure];
  const stat = (title, value, note) => h("div", h("p.muted", title), h("p.big", value), h("p.muted", note));
  return [
    h("div.row.spread", h("h2", status.name), h("span.muted", method(status))),
    h("div.row", verdicts(status)),
    h(
      "div.row.spread",
      stat(name, show(status.window[figure]), `guessing: ${show(status.window.baselines.mean[figure])}`),
      stat("Learned", compact(status.learned), `${compact(status.throughput ?? 0)} a second`),
      stat("Backlog", compact(status.backlog), `${compact(status.rejected)} rejected`),
    ),
    alerts(status),
  ];
}

function orphanNotice(streams) {
  const names = streams.slice(0, 10).join(", ") + (streams.length > 10 ? ", …" : "");
  return h(
    "p.alert.warning",
    `Samples wait for models that don't exist: ${names}. Create them to start learning.`,
  );
}

function firstSteps() {
  return h(
    "section.panel.notice",
    { hidden: "" },
    h("h1", "No models yet"),
    h("p", "Create a model and push a labelled file to it. It will appear here as it learns."),
    h("pre", "streamfit create clicks\nstreamfit push clicks samples.csv"),
    h("p.muted", "No data at hand? ", h("code", "streamfit demo"), " starts a service with a live stream."),
  );
}
