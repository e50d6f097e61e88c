// Draws a chart as one SVG element, the same for the screen, for print and for a file.
//
// A chart has axes `x` and `y` (see axes.js) and `layers`, each a `kind` of LAYERS with its `points` and style.
// It may have `labels`, `legends`, a `note`, `equal` units on both axes, an `aspect` (height over width) within
// two `heights`, `rows` (the least height of each name on the upright axis), and be `bare` of axes.
// A point with `tip` answers the pointer.

const LAYERS = {
  marks,
  line: stroke,
  arrows: (points, { colour }, { origin }) => points.map((tip) => arrow(origin, tip, colour)),
  // Each pair of points are opposite corners.
  bars: (points, { colour, opacity }) => {
    const boxes = points.map((a, at) =>
      at % 2
        ? ""
        : `${pathThrough([a])}H${tenths(points[at + 1].x)}V${tenths(points[at + 1].y)}H${tenths(a.x)}Z`,
    );
    return svg("path", { class: "bars", d: boxes.join(""), fill: colour, "fill-opacity": opacity });
  },
  // Right across the frame, through the one coordinate that each point has.
  rules: (points, style, { left, right, top, bottom }) =>
    points.map(({ x, y }) =>
      Number.isNaN(y) ? segment(x, top, x, bottom, style) : segment(left, y, right, y, style),
    ),
  rings: (points) =>
    points.map(({ x, y }) =>
      svg("path", { class: "ring", d: markPath(x, y, 0, 8), fill: "none", stroke: INK, "stroke-width": 1.8 }),
    ),
  words: (points) =>
    points.map(({ x, y, name, ...style }) => text(name, x, y, { anchor: "middle", ...style })),
  room: () => null, // unseen points that the axes must reach
};

function rangeOf(chart, side) {
  if (chart[side].range) return chart[side].range;
  const [low, high] = extent(chart.layers.flatMap((layer) => layer.points.map((point) => point?.[side])));
  const margin = (chart[side].margin ?? 0.05) * (high - low) || Math.abs(low) / 10 || 1;
  return [low - margin, high + margin];
}

function widened([low, high], span) {
  return [(low + high - span) / 2, (low + high + span) / 2];
}

function frameOf(chart, width, top, zoom) {
  let [across, up] = zoom ?? [rangeOf(chart, "x"), rangeOf(chart, "y")];
  const tallestName = () => Math.max(...chart.y.names.map(([, words]) => tickLines(words, width).length));
  const height = chart.rows
    ? chart.y.names.length * Math.max(chart.rows, 12 * tallestName() + 3)
    : Math.round(clamp((chart.aspect ?? 0.78) * width, ...(chart.heights ?? [250, 440])));
  const margin = () =>
    chart.bare ? 0 : leftMargin(chart.y, ticksOf(chart.y, up, Math.max(4, height / 45)), width);
  const [right, bottom] = [width - (chart.bare ? 0 : 8), top + height];
  const unit = (left) => Math.max((across[1] - across[0]) / (right - left), (up[1] - up[0]) / height);
  if (chart.equal) up = widened(up, unit(margin()) * height);
  const left = margin();
  if (chart.equal)
    [across, up] = [widened(across, unit(left) * (right - left)), widened(up, unit(left) * height)];
  const [x, y] = [scale(chart.x, across, [left, right]), scale(chart.y, up, [bottom, top])];
  return { left, right, top, bottom, width, x, y, origin: { x: x.place(0), y: y.place(0) } };
}

let framesDrawn = 0;

// A figure that is not `live` leaves hidden groups out of its legend.
function drawChart(chart, width, { zoom, live } = {}) {
  const shown = ({ entries = [], ...legend }) => ({
    ...legend,
    entries: live
      ? entries
      : entries.filter((entry) => !entry.off).map((entry) => ({ ...entry, toggle: null })),
  });
  const tapped = live && (innerWidth < 600 || matchMedia("(pointer: coarse)").matches);
  const legend = drawLegends((chart.legends ?? []).map(shown), width, tapped ? 32 : 20);
  const frame = frameOf(chart, width, legend.height + 10, zoom);
  const { left, right, top, bottom, x, y, origin } = frame;
  const placed = (point) => point && { ...point, x: x.place(point.x), y: y.place(point.y) };
  const layers = chart.layers.map((layer) => ({ ...layer, points: layer.points.map(placed) }));
  const tips = layers.flatMap((layer) => (layer.kind === "arrows" ? layer.points : []));

  const notes = chart.note ? wrapped(chart.note, width, 10.5) : [];
  const foot = bottom + (chart.bare ? 4 : 46);
  const height = foot + 14 * notes.length;
  const clip = `frame${framesDrawn++}`;
  const node = svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": FONT },
    svg("rect", { width, height, fill: "white" }),
    svg(
      "clipPath",
      { id: clip },
      svg("rect", { x: left, y: top, width: right - left, height: bottom - top }),
    ),
    !chart.bare && drawAxes(chart, frame),
    svg(
      "g",
      { "clip-path": `url(#${clip})` },
      layers.map((layer) => LAYERS[layer.kind](layer.points, layer, frame)),
    ),
    drawLabels((chart.labels ?? []).map(placed), tips, origin, frame),
    legend.node,
    notes.map((line, at) =>
      text(line, width / 2, foot + 7 + 14 * at, { size: 10.5, colour: MUTED, anchor: "middle" }),
    ),
  );
  const within = (point) => left <= point.x && point.x <= right && top <= point.y && point.y <= bottom;
  const targets = layers.flatMap((layer) => layer.points.filter((point) => point?.tip && within(point)));
  return { node, frame, targets, within };
}
