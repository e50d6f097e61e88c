// Words on a figure: labels that do not overlap, and legends.

const DISTANCES = [5, 16, 30, 46, 64]; // beyond the first, a thin line leads to the label
const CROSSING_COST = 28; // a label goes this much farther to keep off an arrow
const CLEARANCE = 4; // so much nearer must a label lie to its own point than to any other
const TURNS = [0, 30, -30, 60, -60, 90, -90, 135, -135, 180].map((degrees) => (degrees * Math.PI) / 180);

// Gives each label, the most important first, the first free place around its point, and leaves out one
// that finds none. All are in pixels. A box is its centre and its half sizes.
function drawLabels(labels, tips, origin, { left, right, top, bottom }) {
  const inside = ({ x, y, w, h }) => x - w >= left && x + w <= right && y - h >= top && y + h <= bottom;
  const collide = (a, b) => Math.abs(a.x - b.x) < a.w + b.w && Math.abs(a.y - b.y) < a.h + b.h;
  const along = (tip, share) => ({
    x: origin.x + share * (tip.x - origin.x),
    y: origin.y + share * (tip.y - origin.y),
  });
  const shafts = tips.flatMap((tip) =>
    Array.from({ length: 30 }, (_, at) => ({ ...along(tip, at / 30), w: 0, h: 0 })),
  );
  const visible = labels.filter((label) => inside({ ...label, w: -1, h: -1 }));
  const taken = visible.map(({ x, y }) => ({ x, y, w: 2, h: 2 }));
  const leaders = [];
  const gap = (box, { x, y }) =>
    Math.hypot(Math.max(0, Math.abs(x - box.x) - box.w), Math.max(0, Math.abs(y - box.y) - box.h));
  const mistakable = (box, own) => {
    const near = Math.min(gap(box, visible[own]), DISTANCES[0]) + CLEARANCE;
    return visible.some((other, at) => at !== own && gap(box, other) < near);
  };

  const drawn = visible.map(({ x, y, name, colour = INK, minor, found, heading }, own) => {
    const [words, size] = [found ? name : shortened(name), minor || right - left < 400 ? 10.5 : 11.5];
    const [w, h] = [widthOf(words, size, found) / 2 + 1.5, 0.62 * size];
    const outward = heading ?? Math.atan2(y - origin.y, x - origin.x);
    const places = (minor ? DISTANCES.slice(0, 2) : DISTANCES)
      .flatMap((reach) =>
        TURNS.map((turn) => {
          const [cos, sin, distance] = [
            Math.cos(outward + turn),
            Math.sin(outward + turn),
            reach + (found ? 5 : 0),
          ];
          const box = {
            x: x + cos * distance + clamp(1.6 * cos, -1, 1) * w,
            y: y + sin * distance + clamp(1.6 * sin, -1, 1) * h,
          };
          return { ...box, w, h, reach };
        }),
      )
      .filter((box) => inside(box) && !taken.some((other) => collide(box, other)))
      .filter((box) => box.reach > DISTANCES[0] || !mistakable(box, own)); // only a line can say whose it is
    if (!places.length) return null;
    const awkward = (box) => mistakable(box, own) || shafts.some((dot) => collide(box, dot));
    const costs = places.map((box) => box.reach + CROSSING_COST * awkward(box));
    const best = places[costs.indexOf(Math.min(...costs))];
    taken.push(best);
    if (best.reach > DISTANCES[0]) {
      const end = [clamp(x, best.x - w, best.x + w), clamp(y, best.y - h, best.y + h)];
      leaders.push(segment(x, y, ...end, { colour: MUTED, width: 0.5 }));
    }
    const paper = {
      x: tenths(best.x - w),
      y: tenths(best.y - h),
      width: tenths(2 * w),
      height: tenths(2 * h),
      rx: 2,
    };
    return [
      !minor && svg("rect", { ...paper, fill: "white", "fill-opacity": found ? 0.92 : 0.7 }),
      text(words, best.x, best.y, {
        size,
        colour,
        anchor: "middle",
        bold: found,
        kind: found ? "label found" : "label",
      }),
    ];
  });
  return [leaders, drawn];
}

function legendSign({ colour, shape = 0, sign, dash }, y) {
  if (sign === "line") return segment(0, y, 16, y, { colour, width: 1.8, dash });
  if (sign === "whisker") return segment(8, y - 6, 8, y + 6, { colour, width: 1.2 });
  if (sign === "bar") return svg("rect", { x: 3, y: y - 5, width: 11, height: 10, fill: colour });
  return svg("path", { d: markPath(9, y, shape, 4.2), fill: colour });
}

// An entry with `toggle` is a button. Its `key` lets the focus find it again once it is drawn anew.
function legendEntry(entry, figureWidth, lineHeight) {
  const lines = wrapped(entry.name, figureWidth - 36);
  const width = Math.max(...lines.map((line) => widthOf(line))) + 33;
  const height = lineHeight + 14 * (lines.length - 1);
  const button = entry.toggle && {
    role: "button",
    tabindex: 0,
    "aria-pressed": !entry.off,
    "data-key": entry.key,
  };
  const node = svg(
    "g",
    { class: "entry", opacity: entry.off ? 0.35 : undefined, ...button },
    svg("rect", { width: tenths(width), height, fill: "white" }),
    legendSign(entry, lineHeight / 2),
    lines.map((line, at) => text(line, 20, lineHeight / 2 + 14 * at)),
  );
  if (entry.toggle) {
    node.onclick = entry.toggle;
    node.onkeydown = (event) =>
      ["Enter", " "].includes(event.key) && (event.preventDefault(), entry.toggle());
  }
  return { node, width, height };
}

function colourBar({ range, axis }) {
  const width = 200;
  const { place } = scale(axis, range[0] < range[1] ? range : [range[0] - 1, range[0] + 1], [0, width]);
  const step = width / GRADIENT.length;
  const bands = GRADIENT.map((fill, at) =>
    svg("rect", { x: at * step, y: 5, width: step + 0.5, height: 10, fill }),
  );
  const ticks =
    range[0] < range[1] ? spaced(ticksOf(axis, range, 5), place) : [[range[0], axis.write(range[0])]];
  const written = ticks.map(([value, words]) => [
    segment(place(value), 15, place(value), 18, { colour: MUTED, width: 0.8 }),
    text(words, Math.max(place(value), widthOf(words, 10.5) / 2), 25, { size: 10.5, anchor: "middle" }),
  ]);
  return { node: svg("g", { class: "gradient" }, bands, written), width: width + 34, height: 34 };
}

// Each legend starts a line above the figure, and its entries flow like words.
function drawLegends(legends, figureWidth, lineHeight) {
  const nodes = [];
  let y = 0;
  for (const { title, gradient, entries = [] } of legends) {
    const heading = (words) => ({
      node: svg("g", {}, text(words, 0, gradient ? 10 : lineHeight / 2, { bold: true, kind: "heading" })),
      width: widthOf(words, 12, true) + 10,
      height: lineHeight,
    });
    const items = [
      ...(title ? wrapped(title, 0.9 * figureWidth).map(heading) : []),
      ...(gradient ? [colourBar(gradient)] : []),
      ...entries.map((entry) => legendEntry(entry, figureWidth, lineHeight)),
    ];
    let [x, tallest] = [0, 0];
    for (const { node, width, height } of items) {
      if (x && x + width > figureWidth + 10) [x, y, tallest] = [0, y + tallest, 0];
      node.setAttribute("transform", `translate(${tenths(x + 1)} ${y})`);
      nodes.push(node);
      [x, tallest] = [x + width, Math.max(tallest, height)];
    }
    y += tallest;
  }
  return { node: svg("g", { class: "legend" }, nodes), height: y };
}
