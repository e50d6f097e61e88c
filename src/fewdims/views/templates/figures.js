// The figures, and the controls that redraw them.

const { rows, variables, titles } = data;
const everyRow = [...rows.names.keys()];
const rowNames = rows.names.map((name) => `<b>${literal(name)}</b>`);
const POINT_SIZE = Math.max(3.5, Math.min(8, 25 / everyRow.length ** 0.25));
// A see-through colour paints much faster than a see-through element.
const point = (color, more) => ({ size: POINT_SIZE, color: color + (everyRow.length < 1000 ? "d9" : "99"), ...more });
// Those that Plotly has in three dimensions too, each with its sign for the legend.
const MARKS = [["circle", "●"], ["square", "■"], ["diamond", "◆"]];
const hiddenGroups = new Set();

const chosen = (id) => Number(element(id)?.value ?? 0);
const colouring = () => data.colourings[chosen("color")];
const scoresOn = (component) => rows.scores[component] ?? rows.numbers;
const titleOf = (component) => titles[component] ?? "Row number";
const plane = (pair) => variables.planes[[Math.min(...pair), Math.max(...pair)]];
const members = (code) => everyRow.filter((at) => colouring().values[at] === code);
const number = (value) => String(Number(value.toPrecision(4)));
const ring = (placeAt) => {
  const points = Array.from({ length: 121 }, (_, step) => placeAt((step * Math.PI) / 60));
  return [points.map(([x]) => x), points.map(([, y]) => y)];
};

function drawLegend() {
  const buttons = (colouring()?.levels ?? []).map((level, code) => {
    const button = Object.assign(document.createElement("button"), { textContent: shortened(level) });
    button.dataset.mark = MARKS[code % MARKS.length][1];
    button.style.setProperty("--colour", GROUP_COLOURS[code]);
    button.ariaPressed = true;
    button.onclick = () => {
      button.ariaPressed = hiddenGroups.delete(code) || !hiddenGroups.add(code);
      drawRows();
    };
    return button;
  });
  hiddenGroups.clear();
  element("legend").replaceChildren(...buttons);
}

function rowTraces(components, kind) {
  const colours = colouring();
  // WebGL brightens see-through colours, and draws points larger.
  const dot = kind === "scatter" ? point : (color, more) => ({ size: POINT_SIZE / 2, color, ...more });
  const trace = (positions, marker, describe) => ({
    type: kind,
    mode: "markers",
    ...Object.fromEntries(components.map((component, at) => ["xyz"[at], pick(scoresOn(component), positions)])),
    marker,
    hoverinfo: "text",
    hovertext: positions.map((at) => rowNames[at] + (describe ? `<br>${literal(describe(at))}` : "")),
  });
  if (!colours) return [trace(everyRow, dot(BLUE))];
  if (colours.levels) {
    // Many points go down in layers, so that the last group does not bury the others.
    const layers = everyRow.length > 1000 && kind === "scatter" ? [0, 1, 2] : [0];
    return layers.flatMap((layer) =>
      colours.levels.flatMap((level, code) => {
        const marker = dot(GROUP_COLOURS[code], { symbol: MARKS[code % MARKS.length][0] });
        const positions = members(code).filter((at) => at % layers.length === layer);
        return hiddenGroups.has(code) ? [] : trace(positions, marker, () => `${colours.name}: ${level}`);
      }),
    );
  }
  const withinDays = colours.times && colours.values.some((time) => time % 86_400_000);
  const date = (time) => new Date(time).toISOString().slice(0, withinDays ? 16 : 10).replace("T", " ");
  const write = colours.times ? date : String;
  const known = everyRow.filter((at) => colours.values[at] !== null);
  const color = pick(colours.values, known);
  const ends = [Math.min(...color), Math.max(...color)];
  const colorbar = {
    title: { text: literal(shortened(colours.name)), side: "right" },
    thickness: 10,
    len: 0.7,
    outlinewidth: 0,
    // Plotly would write dates as milliseconds, and put ticks between two years.
    ...((colours.times || (color.every(Number.isInteger) && ends[1] - ends[0] < 6)) && { tickvals: ends, ticktext: ends.map(write) }),
  };
  const marker = { ...dot(BLUE), color, colorscale: "Viridis", showscale: kind === "scatter", colorbar };
  return [
    trace(members(null), dot(PALE)),
    trace(known, marker, (at) => `${colours.name}: ${write(colours.values[at])}`),
  ];
}

function ellipses([across, up]) {
  const { ellipses: groups = [], levels } = colouring() ?? {};
  return groups
    .filter(({ code }) => !hiddenGroups.has(code))
    .map(({ code, centre, shape }) => {
      const [width, height] = [across, up].map((at) => Math.sqrt(shape[at][at]));
      const lag = Math.acos(Math.max(-1, Math.min(1, shape[across][up] / (width * height) || 0)));
      const outline = ring((angle) => [centre[across] + width * Math.cos(angle), centre[up] + height * Math.cos(angle + lag)]);
      const fill = levels.length <= 5 && { fill: "toself", fillcolor: `${GROUP_COLOURS[code]}12` };
      return line(...outline, { color: GROUP_COLOURS[code], width: 1.2 }, fill);
    });
}

function drawScores() {
  const pair = [chosen("x"), chosen("y")];
  const [x, y] = pair.map(scoresOn);
  const traces = [...(element("ellipses").checked ? ellipses(pair) : []), ...rowTraces(pair, "scatter")];
  // A lone component is drawn against the row number.
  const biplot = plane(pair)?.biplot ?? { true_scale: false, arrows: [], named: rows.labelled ? everyRow : [] };
  const labels = [];
  if (element("arrows").checked) {
    const [u, v] = pick(variables.loadings, pair);
    const tip = (at) => ({ x: u[at] * biplot.stretch, y: v[at] * biplot.stretch, text: variables.names[at], color: INK });
    labels.push(...biplot.arrows.map(tip));
    // Unseen points beyond the tips make room for the arrows and their names.
    const beyond = (key) => labels.map((tip) => 1.15 * tip[key]);
    traces.push({ x: beyond("x"), y: beyond("y"), mode: "markers", opacity: 0, hoverinfo: "skip" });
  }
  const annotations = labels.map((tip) => arrow(tip.x, tip.y, "#48545f"));
  const visible = biplot.named.filter((at) => !hiddenGroups.has(colouring()?.values[at]));
  labels.push(...visible.map((at) => ({ x: x[at], y: y[at], text: rows.names[at], color: MUTED, minor: true })));
  const yaxis = axis(titleOf(pair[1]), biplot.true_scale && { scaleanchor: "x" });
  const layout = { xaxis: axis(titleOf(pair[0])), yaxis, annotations };
  return draw("scores", traces, layout, labels);
}

function drawScores3d() {
  const triple = ["x", "y", "z"].map(chosen);
  const wall = (at) => axis(titles[triple[at]], { nticks: 6, showspikes: false, gridcolor: "#d9e0e6" });
  const { clientHeight, clientWidth } = element("scores3d");
  const far = Math.max(1, (1.05 * clientHeight) / clientWidth); // so that the titles fit at the sides
  const camera = { eye: { x: 1.45 * far, y: -1.85 * far, z: 0.9 * far }, center: { x: 0, y: 0, z: -0.1 } };
  const scene = { xaxis: wall(0), yaxis: wall(1), zaxis: wall(2), aspectmode: "cube", camera, dragmode: "turntable" };
  return draw("scores3d", rowTraces(triple, "scatter3d"), { scene, uirevision: 1, margin: { l: 0, r: 0, t: 0, b: 0 } });
}

const whiskers = (values, low, high) => ({
  array: high.map((end, at) => end - values[at]),
  arrayminus: low.map((end, at) => values[at] - end),
  color: INK,
  thickness: 1,
  width: 0,
});

function drawScree() {
  const { shares, noise, kept, q2, interval } = data.scree;
  const x = shares.map((_, at) => at + 1);
  const running = shares.map((_, at) => sum(shares.slice(0, at + 1)));
  const hover = { hovertemplate: "%{y:.1%}" };
  const bars = (name, color, ...part) => ({
    type: "bar",
    name,
    x: x.slice(...part),
    y: shares.slice(...part),
    marker: { color },
    ...hover,
  });
  const traces = [
    { ...bars("Kept", BLUE, 0, kept), ...(interval && { error_y: whiskers(shares, interval.low, interval.high) }) },
    bars("Left out", PALE, kept),
    {
      name: "Cumulative",
      x,
      y: running,
      mode: x.length <= 30 ? "lines+markers" : "lines",
      line: { color: INK, width: 1.5 },
      marker: { size: 5 },
      ...hover,
    },
    { name: "Noise", x, y: noise, mode: "lines", line: { color: RED, width: 1.5, dash: "dash" }, ...hover },
    { name: "Q²", x, y: q2, mode: "lines+markers", line: { color: data.style.GREEN, width: 1.5 }, marker: { size: 4, symbol: "square" }, ...hover },
  ];
  return draw("scree", traces, {
    xaxis: axis("Component", { showgrid: false, zeroline: false, range: [0.4, x.length + 0.6], ...(x.length <= 15 && { dtick: 1, tickangle: 0 }) }),
    yaxis: axis("Share of the variance", { tickformat: "~%", rangemode: "tozero" }),
    barmode: "overlay",
    hovermode: "x unified",
    ...LEGEND_ABOVE,
  });
}

function drawCircle() {
  const pair = [chosen("first"), chosen("second")];
  const [x, y] = pick(variables.correlations, pair);
  const tips = plane(pair).circle.map((at) => ({ x: x[at], y: y[at], text: variables.names[at], color: INK }));
  const annotations = tips.map((tip) => arrow(tip.x, tip.y, BLUE));
  for (const { name, correlations } of variables.supplementary) {
    const [across, up] = pick(correlations, pair);
    tips.unshift({ x: across, y: up, text: name, color: RED });
    annotations.push(arrow(across, up, RED));
  }
  const dots = {
    x,
    y,
    mode: "markers",
    marker: { color: BLUE + (x.length > data.style.MOST_ARROWS ? "66" : "00"), size: x.length > 100 ? 3.5 : 6 },
    hoverinfo: "text",
    hovertext: variables.names.map((name, at) => `<b>${literal(name)}</b><br>${x[at].toFixed(2)}, ${y[at].toFixed(2)}`),
  };
  const rim = line(...ring((angle) => [Math.cos(angle), Math.sin(angle)]), { color: MUTED, width: 1 });
  const side = { range: [-1.15, 1.15], showgrid: false, tickvals: [-1, -0.5, 0, 0.5, 1] };
  const layout = { xaxis: axis(titles[pair[0]], side), yaxis: axis(titles[pair[1]], { ...side, scaleanchor: "x" }) };
  return draw("circle", [rim, dots], { ...layout, annotations }, tips);
}

function drawLoadings() {
  const { names, places, loadings, interval } = variables;
  const pair = [chosen("first"), chosen("second")];
  const first = loadings[pair[0]];
  const shown = places ? [...names.keys()] : [...plane(pair).bars].sort((a, b) => first[b] - first[a]);
  const ends = (component) => [interval.low[component], interval.high[component]];
  const range = (component, at) => (interval ? ` (${ends(component).map((end) => number(end[at])).join(" to ")})` : "");
  const grouped = (component) => ({ legendgroup: titles[component], visible: pair.includes(component) || "legendonly" });
  const traces = loadings.map((values, component) => ({
    name: titles[component].split(" ")[0],
    ...grouped(component),
    hoverinfo: "text",
    hovertext: shown.map((at) => `<b>${literal(names[at])}</b><br>${number(values[at])}${range(component, at)}`),
    ...(interval && !places && { error_x: whiskers(...[values, ...ends(component)].map((each) => pick(each, shown))) }),
    ...(places
      ? { x: places, y: values, mode: "lines", line: { color: GROUP_COLOURS[component], width: 1.8 } }
      : { type: "bar", orientation: "h", x: pick(values, shown), marker: { color: GROUP_COLOURS[component] } }),
  }));
  if (interval && places) {
    const band = (_, component) => {
      const [low, high] = ends(component);
      const fill = { fill: "toself", fillcolor: `${GROUP_COLOURS[component]}26`, ...grouped(component) };
      return line([...places, ...[...places].reverse()], [...low, ...[...high].reverse()], { width: 0 }, fill);
    };
    traces.unshift(...loadings.map(band));
  }
  const longest = element("loadings").clientWidth < 450 ? 17 : undefined;
  const ticks = { tickvals: [...shown.keys()], ticktext: shown.map((at) => literal(shortened(names[at], longest))) };
  const layout = places
    ? { xaxis: axis("Variable", { zeroline: false }), yaxis: axis("Loading") }
    : {
        xaxis: axis("Loading"),
        yaxis: axis("", { ...ticks, range: [shown.length - 0.5, -0.5], zeroline: false, tickfont: { size: 11 } }),
      };
  return draw("loadings", traces, { ...layout, bargap: 0.3, ...LEGEND_ABOVE });
}

function drawLines() {
  const { titles: names, rows: named, points, fits } = data.lines;
  const traces = fits.flatMap(({ title, ends, residuals }, at) => {
    const color = [BLUE, RED][at];
    const joined = (side) => residuals.flatMap(([start, foot]) => [start[side], foot[side], null]);
    return [
      line(joined(0), joined(1), { color, width: 0.8 }, { opacity: 0.55, legendgroup: title }),
      line(...ends, { color, dash: ["solid", "dash"][at] }, { name: literal(title), legendgroup: title, showlegend: true }),
    ];
  });
  const marker = point(INK, { size: Math.min(POINT_SIZE, 6) });
  const hover = { hoverinfo: "text", hovertext: named.map(literal) };
  traces.push({ x: points[0], y: points[1], mode: "markers", marker, showlegend: false, ...hover });
  return draw("lines", traces, { xaxis: axis(names[0]), yaxis: axis(names[1], { scaleanchor: "x" }), ...LEGEND_ABOVE });
}

function drawOutliers() {
  const [across, up] = rows.map;
  const flagged = new Set(rows.worst);
  const trace = (positions, marker) => ({
    x: pick(across.values, positions),
    y: pick(up.values, positions),
    mode: "markers",
    marker,
    hoverinfo: "text",
    hovertext: positions.map((at) => rowNames[at] + (flagged.has(at) ? `<br>${literal(rows.drivers[at])}` : "")),
  });
  const side = ({ title, values, limit }) => {
    const top = Math.max(limit, ...values);
    // A far outlier would press all other rows into a corner.
    if (limit && top > 8 * limit) return axis(title, { type: "log", dtick: top > 100 * limit ? 1 : "D2", minorloglabels: "complete" });
    return axis(title, { range: [-0.02 * top, 1.1 * top || 1] });
  };
  const dashed = { type: "line", line: { color: INK, width: 1, dash: "dash" } };
  const shapes = [
    across.limit && { ...dashed, x0: across.limit, x1: across.limit, yref: "paper", y0: 0, y1: 1 },
    up.limit && { ...dashed, y0: up.limit, y1: up.limit, xref: "paper", x0: 0, x1: 1 },
  ].filter(Boolean);
  const labels = rows.worst
    .slice(0, data.style.MOST_NAMED_OUTLIERS)
    .map((at) => ({ x: across.values[at], y: up.values[at], text: rows.names[at], color: INK }));
  const usual = everyRow.filter((at) => !flagged.has(at));
  const traces = [
    trace(usual, point(BLUE)),
    trace(rows.worst.slice(rows.extreme), point(RED, { symbol: "diamond" })),
    trace(rows.worst.slice(0, rows.extreme), point(DARK_RED, { symbol: "diamond" })),
  ];
  const layout = { xaxis: side(across), yaxis: side(up), shapes };
  return draw("outliers", traces, layout, labels);
}

const FIGURES = {
  scores: drawScores,
  scree: drawScree,
  circle: drawCircle,
  loadings: drawLoadings,
  lines: drawLines,
  outliers: drawOutliers,
  scores3d: drawScores3d, // last, as WebGL is slow to start
};

// One figure at a time, so that the page shows and scrolls from the first.
async function redraw(ids) {
  document.body.ariaBusy = true;
  for (const id of ids.filter(element)) {
    await FIGURES[id]();
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.ariaBusy = false;
}

const drawRows = () => redraw(["scores", "scores3d"]);
const onChange = (ids, action) => ids.forEach((id) => element(id)?.addEventListener("change", action));
onChange(["color"], drawLegend);
onChange(["x", "y", "color"], drawRows);
onChange(["z"], () => redraw(["scores3d"]));
onChange(["ellipses", "arrows"], () => redraw(["scores"]));
onChange(["first", "second"], () => redraw(["circle", "loadings"]));
if (element("legend")) {
  drawLegend();
  if (innerWidth < 500) element("arrows").checked = false; // their names would cover the points
}
redraw(Object.keys(FIGURES));
