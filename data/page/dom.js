// Elements and canvases. Names come from profiled programs: they reach the page only as text nodes and by fillText.

export const byId = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function button(text, className, onclick) {
  return Object.assign(element("button", text, className), { onclick });
}

// Replaces the children, and moves the focus to the button that now has its place.
export function refill(parent, children) {
  const buttons = () => [...parent.querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);

  parent.replaceChildren(...children);
  if (focused >= 0 && buttons()[focused]) buttons()[focused].focus({ preventScroll: true });
}

// A column has a title, a class, text(item), and perhaps tone(item) and header(cell). The first names the item.
export function fillTable(table, columns, items, { choose, share = () => 0, isCurrent = () => false }) {
  const head = element("thead"), body = element("tbody"), titles = head.insertRow();

  for (const column of columns) {
    const cell = titles.appendChild(element("th", column.title, column.className));
    if (column.header) column.header(cell);
  }
  for (const item of items) {
    const row = body.insertRow();
    for (const { text, className = "", tone } of columns)
      row.append(Object.assign(element("td", text(item), `${className} ${tone ? tone(item) : ""}`),
        { title: text(item) }));
    row.cells[0].style.setProperty("--share", `${100 * share(item)}%`);
    row.setAttribute("aria-current", isCurrent(item));
    if (!choose) continue;
    row.cells[0].replaceChildren(element("button", columns[0].text(item), "plain"));
    Object.assign(row, { className: "choosable", onclick: () => choose(item) });
  }
  refill(table, [head, body]);
}

// A blank context that draws in CSS pixels.
export function clearCanvas(canvas, width, height) {
  const context = canvas.getContext("2d");

  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
