// The reader's choices, and all that answers to them. The controls, legends and figures are all set from `view`.

const MENUS = ["x", "y", "z", "color", "shape"];
const AXES = ["x", "y", "z"];
const MOST_LISTED = 8;
const PRINTED_WIDTH = 900;
const plots = [...document.querySelectorAll(".plot")];
const zooms = new Map();
const drawings = new Map();

const columnAt = (name) => data.colourings.findIndex((column) => column.name === name);
const firstLoadings = ({ x, y, z }) => [x, y, z].slice(0, Math.min(titles.length, variables.curve ? 3 : 2));

const view = {
  x: 0,
  y: 1,
  z: 2,
  color: columnAt(data.color),
  shape: columnAt(data.shape),
  ellipses: data.ellipses,
  arrows: data.arrows && innerWidth >= 500, // on a phone their names would cover the points
  loadings: firstLoadings({ x: 0, y: 1, z: 2 }),
  hidden: [],
  search: "",
  found: { rows: [], variables: [] },
  turn: 0.55,
  tilt: 0.38,
  // As the reader left it, after Back or a reload, unless the file has been written anew.
  ...(history.state?.stamp === stamp && history.state.view),
};

function update(changes) {
  Object.assign(view, changes);
  showControls();
  showFound();
  plots.forEach((plot) => draw(plot));
  history.replaceState({ stamp, view }, "");
}

function showControls() {
  const colouring = data.colourings[view.color];
  for (const id of [...MENUS, "search"].filter(element)) element(id).value = view[id];
  for (const id of ["ellipses", "arrows"].filter(element)) element(id).checked = view[id];
  const grouped = colouring?.ellipses.length > 0;
  element("ellipses")?.parentElement.toggleAttribute("hidden", !grouped);
  element("of-ellipses")?.toggleAttribute("hidden", !(grouped && view.ellipses));
  element("of-arrows")?.toggleAttribute("hidden", !(view.arrows && variables.numeric));
}

// Choosing a component that another axis shows swaps the two.
function chooseAxis(id, component) {
  const other = AXES.find((each) => view[each] === component);
  const axes = { [other ?? id]: view[id], [id]: component };
  zooms.clear();
  update({ ...axes, loadings: firstLoadings({ ...view, ...axes }) });
}

// A whole name is found alone, so that Niger does not bring Nigeria.
function search(words) {
  const plain = (name) => name.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
  const wanted = plain(words);
  const matching = (test) => {
    const among = (names) => [...names.keys()].filter((at) => wanted && test(plain(names[at])));
    return { rows: among(rows.names), variables: among(titles.length ? variables.names : []) };
  };
  const whole = matching((name) => name === wanted || name === `row ${wanted}`);
  return whole.rows.length + whole.variables.length ? whole : matching((name) => name.includes(wanted));
}

function foundTable(table, found) {
  const columns = table.filter(([, cells]) => found.some((at) => cells[at] !== null));
  const written = (cell) =>
    typeof cell === "number" ? signed(String(Number(cell.toPrecision(Math.abs(cell) < 1e4 ? 4 : 9)))) : cell;
  const record = (at) =>
    html(
      "tr",
      {},
      columns.map(([, cells], n) =>
        html(n ? "td" : "th", { scope: n ? undefined : "row" }, written(cells[at])),
      ),
    );
  const head = html(
    "thead",
    {},
    html(
      "tr",
      {},
      columns.map(([heading]) => html("th", { scope: "col" }, heading)),
    ),
  );
  return [
    html(
      "div",
      { class: "scroll" },
      html("table", {}, head, html("tbody", {}, found.slice(0, MOST_LISTED).map(record))),
    ),
    found.length > MOST_LISTED &&
      html("p", { class: "note" }, `The first ${MOST_LISTED} of ${found.length} that match.`),
  ];
}

function showFound() {
  const { rows: some, variables: others } = view.found;
  const nothing = `No row or variable of this page has such a name. ${rows.statement && `It holds ${rows.statement}.`}`;
  const parts = [
    some.length > 0 && foundTable(rowTable(), some),
    others.length > 0 && foundTable(TABLES.loadings(), others),
    view.search.trim() && !some.length && !others.length && html("p", { class: "note" }, nothing),
  ];
  element("found").replaceChildren(...parts.flat().filter(Boolean));
  markScrolling();
}

function markScrolling() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.classList.toggle("wide", box.scrollWidth > box.clientWidth + 1);
  }
}

function draw(plot, printedWidth) {
  const [chart, zoom] = [FIGURES[plot.id](), zooms.get(plot)];
  const drawing = drawChart(chart, printedWidth ?? Math.max(240, plot.clientWidth), {
    zoom,
    live: !printedWidth,
  });
  const focused = plot.contains(document.activeElement) && document.activeElement.dataset.key;
  plot.replaceChildren(drawing.node);
  if (focused) plot.querySelector(`[data-key="${focused}"]`)?.focus({ preventScroll: true });
  plot.parentElement.querySelector(".whole").hidden = !zoom;
  drawings.set(plot, { ...drawing, chart });
}

function pointerAt(plot, event) {
  const { left, top } = plot.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

function nearest(plot, { x, y }) {
  let [best, least] = [null, 18];
  for (const target of drawings.get(plot).targets) {
    const distance = Math.hypot(target.x - x, target.y - y);
    if (distance <= least) [best, least] = [target, distance];
  }
  return best;
}

function showTip(plot, target) {
  const tip = element("tip");
  tip.hidden = !target;
  if (!target) return;
  tip.replaceChildren(...target.tip().map((words) => html("div", {}, words)));
  const { left, top } = plot.getBoundingClientRect();
  tip.style.left = `${scrollX + clamp(left + target.x + 10, 0, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${scrollY + top + target.y - tip.offsetHeight - 10}px`;
}

function zoomTo(plot, corners) {
  const { frame, chart } = drawings.get(plot);
  const ranges = ["x", "y"].map((side) => {
    const [ends, [start, end]] = [
      extent(corners.map((corner) => frame[side].valueAt(corner[side]))),
      frame[side].range,
    ];
    return start < end ? ends : ends.reverse();
  });
  const distinct = ranges.every(([a, b]) => Math.abs(a - b) > 1e-9 * Math.abs(a));
  if (distinct && !chart.rows) zooms.set(plot, ranges);
  draw(plot);
}

// A drag turns the 3D view, and with a mouse zooms any other figure. The wheel is left to the page.
function listen(plot) {
  let start, last, box;
  plot.onpointerdown = (event) => {
    const at = pointerAt(plot, event);
    start = last = !event.button && drawings.get(plot).within(at) ? at : null;
  };
  plot.onpointermove = (event) => {
    const [at, { chart, node }] = [pointerAt(plot, event), drawings.get(plot)];
    const dragged =
      start && event.buttons && (last !== start || Math.hypot(at.x - start.x, at.y - start.y) > 5);
    showTip(plot, !dragged && nearest(plot, at));
    if (!dragged) return;
    plot.setPointerCapture(event.pointerId);
    if (chart.drag) {
      Object.assign(view, chart.drag(at.x - last.x, at.y - last.y));
      draw(plot);
    } else if (event.pointerType === "mouse" && !chart.rows) {
      box?.remove();
      box = node.appendChild(LAYERS.bars([start, at], { colour: BLUE, opacity: 0.15 }));
    }
    last = at;
  };
  plot.onpointerup = () => {
    if (box && Math.min(Math.abs(last.x - start.x), Math.abs(last.y - start.y)) > 5)
      zoomTo(plot, [start, last]);
    else if (start && last === start) showTip(plot, nearest(plot, start));
    plot.onpointercancel();
  };
  plot.onpointercancel = () => {
    box?.remove();
    start = box = null;
  };
  plot.onpointerleave = (event) => event.pointerType === "mouse" && showTip(plot, null);

  const figure = plot.parentElement;
  figure.querySelector(".whole").onclick = plot.ondblclick = () => zooms.delete(plot) && draw(plot);
  for (const button of figure.querySelectorAll("[data-format]")) {
    button.onclick = () => saveFigure(plot.id, button.dataset.format, zooms.get(plot));
  }
}

// As the style sheet divides a sheet of paper.
function printedShare(plot) {
  if (plot.closest(".uneven")) return plot.id === "scores" ? 5 / 9 : 4 / 9;
  return plot.closest(".aside") ? 0.72 : plot.closest(".pair:not(.single)") ? 0.5 : 1;
}

// On paper the figures have set widths, and nothing is folded away. Long tables run in columns.
function printing() {
  const folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((details) => (details.open = true));
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  for (const box of document.querySelectorAll(".scroll.long")) {
    box.style.setProperty("--width", `${box.firstElementChild.offsetWidth / rem}rem`);
  }
  plots.forEach((plot) => draw(plot, PRINTED_WIDTH * printedShare(plot)));
  const restore = () => {
    folded.forEach((details) => (details.open = false));
    update({});
  };
  addEventListener("afterprint", restore, { once: true });
}

const onInput = (id, action) => element(id)?.addEventListener("input", ({ target }) => action(target));
for (const id of AXES) onInput(id, ({ value }) => chooseAxis(id, Number(value)));
for (const id of ["color", "shape"]) onInput(id, ({ value }) => update({ [id]: Number(value), hidden: [] }));
for (const id of ["ellipses", "arrows"]) onInput(id, ({ checked }) => update({ [id]: checked }));
onInput("search", ({ value }) => update({ search: value, found: search(value) }));
for (const button of document.querySelectorAll("[data-table]"))
  button.onclick = () => saveTable(button.dataset.table);
plots.forEach(listen);
document.addEventListener("toggle", markScrolling, true);
document.addEventListener("pointerdown", () => (element("tip").hidden = true));
addEventListener("beforeprint", printing);

let drawnAt = innerWidth;
addEventListener("resize", () => {
  if (innerWidth === drawnAt || matchMedia("print").matches) return;
  drawnAt = innerWidth;
  markScrolling();
  plots.forEach((plot) => draw(plot));
});
update({});
document.body.ariaBusy = false;
