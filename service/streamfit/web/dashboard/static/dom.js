// Builds elements. Strings only ever become text nodes, so users' names and labels can't become markup.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** `h("p.muted", {title: "…"}, "text", child)`; the attributes are optional, and "--name" sets a CSS variable. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Replaces only the children that changed, which keeps the reader's selection and focus in the rest. */
export function fill(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const current = [...parent.childNodes];
  if (current.length !== wanted.length) return parent.replaceChildren(...wanted);
  wanted.forEach((child, i) => current[i].isEqualNode(child) || current[i].replaceWith(child));
}

export function panel(title, { controls = [], wide = false }, ...body) {
  const heading = h("div.row.spread", h("h2", title), h("div.row", controls));
  return h(wide ? "section.panel.wide" : "section.panel", { "aria-label": title }, heading, body);
}

export const scroller = (label) => h("div.scroll", { tabindex: 0, role: "group", "aria-label": label });

export function table(header, rows, selector = "table") {
  const row = ([first, ...rest]) =>
    h(
      "tr",
      h("th", { scope: "row" }, first),
      rest.map((cell) => h("td", cell)),
    );
  return h(
    selector,
    h(
      "thead",
      h(
        "tr",
        header.map((name) => h("th", name)),
      ),
    ),
    h("tbody", rows.map(row)),
  );
}

export function select(label, onChange) {
  const element = h("select", { "aria-label": label });
  element.addEventListener("change", onChange);
  return element;
}

/** Sets a select's [value, text] choices, and keeps the chosen one if it is still there. */
export function offer(element, choices) {
  const chosen = element.value;
  fill(
    element,
    choices.map(([value, text]) => h("option", { value }, text)),
  );
  if (element.value !== chosen && choices.some(([value]) => value === chosen)) element.value = chosen;
}

const probe = document.body.appendChild(h("span", { hidden: "" }));

/** A colour of the current theme, in a form that a canvas takes. */
export function colour(name, opacity = 1) {
  probe.style.color = `color-mix(in srgb, var(--${name}) ${opacity * 100}%, transparent)`;
  return getComputedStyle(probe).color;
}
