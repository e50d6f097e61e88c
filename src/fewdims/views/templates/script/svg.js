// Elements, text and marks. Users' text only ever becomes a text node.

const { GROUP_COLOURS, BLUE, GREEN, RED, DARK_RED, INK, MUTED, PALE, GRID, GRADIENT } = data.style;
const FONT = "Helvetica, Arial, sans-serif"; // what a saved figure will find on any machine

const element = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const tenths = (value) => Math.round(10 * value) / 10;
const signed = (written) => written.replace(/^-/, "−");
const number = (value) => (value === null ? "" : signed(String(Number(value.toPrecision(4)))));
const percent = (share) => `${Number((100 * share).toPrecision(4))}%`;

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 1];
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// XML has no way to write a control character, so a saved figure with one would not open.
const printable = (words) => words.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, " ");

// `y` is the middle of the line. Drawing programs ignore dominant-baseline.
function text(words, x, y, { size = 12, colour = INK, anchor = "start", turn, bold, kind } = {}) {
  const style = {
    "font-size": size,
    fill: colour,
    "text-anchor": anchor,
    "font-weight": bold ? 700 : undefined,
  };
  const transform = turn ? `rotate(${tenths(turn)} ${tenths(x)} ${tenths(y)})` : undefined;
  return svg(
    "text",
    { x: tenths(x), y: tenths(y + 0.35 * size), ...style, transform, class: kind },
    printable(words),
  );
}

const ruler = document.createElement("canvas").getContext("2d");

function widthOf(words, size = 12, bold = false) {
  ruler.font = `${bold ? "bold " : ""}${size}px ${FONT}`;
  return ruler.measureText(printable(words)).width;
}

// Breaks after spaces and punctuation, and within a word only if it would not fit alone.
function wrapped(words, width, size = 12) {
  const pieces = words.match(/[^\s_/.-]*[\s_/.-]*/gu);
  const lines = [""];
  for (const piece of pieces.flatMap((each) => (widthOf(each, size) > width ? [...each] : each))) {
    if (lines.at(-1) && widthOf((lines.at(-1) + piece).trimEnd(), size) > width) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines;
}

function shortened(words) {
  const [letters, longest] = [[...words], data.style.LONGEST_LABEL];
  return letters.length <= longest
    ? words
    : [...letters.slice(0, longest - 9), "…", ...letters.slice(-8)].join("");
}

// A point that lacks a coordinate breaks the line.
function pathThrough(points) {
  const known = (point) => point && Number.isFinite(point.x + point.y);
  const step = (point, at) => `${known(points[at - 1]) ? "L" : "M"}${tenths(point.x)} ${tenths(point.y)}`;
  return points.map((point, at) => (known(point) ? step(point, at) : "")).join("");
}

function stroke(points, { colour, width = 1, dash, opacity, fill = "none", tint }) {
  const style = {
    stroke: colour,
    "stroke-width": width,
    "stroke-dasharray": dash,
    "stroke-opacity": opacity,
  };
  return svg("path", {
    d: pathThrough(points),
    ...style,
    fill,
    "fill-opacity": tint,
    "stroke-linejoin": "round",
  });
}

const segment = (x, y, toX, toY, style) =>
  stroke(
    [
      { x, y },
      { x: toX, y: toY },
    ],
    style,
  );

// Corners around the origin, at the radii in turn, with about the area of a unit circle.
const polygon = (count, degrees, ...radii) =>
  Array.from({ length: count }, (_, at) => {
    const [angle, radius] = [(degrees / 180 + (2 * at) / count) * Math.PI, radii[at % radii.length]];
    return [radius * Math.sin(angle), -radius * Math.cos(angle)];
  });

// In the order of Matplotlib's markers in canvas.py. The first is a circle.
const SHAPES = [
  null,
  polygon(4, 45, 1.25),
  polygon(3, 0, 1.45),
  polygon(4, 0, 1.3),
  polygon(3, 180, 1.45),
  polygon(3, 270, 1.45),
  polygon(3, 90, 1.45),
  polygon(12, -18, 1.3, 1.3, 0.6),
  polygon(12, 27, 1.3, 1.3, 0.6),
  polygon(5, 0, 1.15),
  polygon(6, 0, 1.1),
  polygon(10, 0, 1.55, 0.65),
];

function markPath(x, y, shape, radius) {
  const corners = SHAPES[shape];
  if (corners)
    return `M${corners.map(([u, v]) => `${tenths(x + radius * u)} ${tenths(y + radius * v)}`).join("L")}Z`;
  const r = tenths(radius);
  return `M${tenths(x - r)} ${tenths(y)}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0Z`;
}

const MOST_SLICES = 24;

// Thousands of elements are slow, so the points of one colour share a path within each slice of the order.
function marks(points, { radius, opacity }) {
  const paths = [];
  const step = Math.ceil(points.length / MOST_SLICES);
  for (let start = 0; start < points.length; start += step) {
    const byColour = new Map();
    for (const { x, y, colour, shape = 0 } of points.slice(start, start + step)) {
      if (Number.isFinite(x + y))
        byColour.set(colour, (byColour.get(colour) ?? "") + markPath(x, y, shape, radius));
    }
    for (const [fill, d] of byColour) paths.push(svg("path", { d, fill }));
  }
  return svg("g", { class: "marks", "fill-opacity": opacity }, paths);
}

function arrow(from, to, colour) {
  const angle = Math.atan2(to.y - from.y, to.x - from.x);
  const barb = (turn) => ({ x: to.x - 7 * Math.cos(angle + turn), y: to.y - 7 * Math.sin(angle + turn) });
  const head = svg("path", { d: `${pathThrough([barb(0.36), to, barb(-0.36)])}Z`, fill: colour });
  return svg("g", { class: "arrow" }, stroke([from, to], { colour }), head);
}
