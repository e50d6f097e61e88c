// What all figures share: the style, users' text made literal, and labels that do not overlap.

const data = JSON.parse(document.getElementById("data").textContent);
const { GROUP_COLOURS, BLUE, RED, DARK_RED, INK, MUTED, PALE, GRID } = data.style;
const FONT = getComputedStyle(document.body).fontFamily;
const element = (id) => document.getElementById(id);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const pick = (values, positions) => positions.map((at) => values[at]);

// Plotly reads tags, entities and mathematics in any text.
const literal = (text) => text.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function shortened(text, longest = data.style.LONGEST_LABEL) {
  const letters = [...text.replace(/\s/g, " ")];
  const ends = [letters.slice(0, longest - 9).join(""), letters.slice(-8).join("")];
  return letters.length <= longest ? letters.join("") : ends.join("…");
}

function axis(title, more = {}) {
  return {
    title: { text: literal(title), standoff: 8, font: { size: 13 } },
    tickfont: { color: MUTED, size: 11 },
    gridcolor: GRID,
    zerolinecolor: PALE,
    automargin: true,
    exponentformat: "power",
    ...more,
  };
}

const LEGEND_ABOVE = { showlegend: true, legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" } };

function line(x, y, style, more = {}) {
  return { x, y, mode: "lines", line: style, hoverinfo: "skip", showlegend: false, ...more };
}

function arrow(x, y, color) {
  const tail = { ax: 0, ay: 0, axref: "x", ayref: "y" };
  return { x, y, ...tail, text: "", arrowhead: 2, arrowwidth: 1.1, arrowsize: 1.1, arrowcolor: color };
}

// Draws a figure. Its labels, most important first, are placed anew after each zoom or resize.
async function draw(id, traces, layout, labels = []) {
  const plot = element(id);
  const isNew = !plot.data;
  Object.assign(plot, { labels, arrows: layout.annotations ?? [] });
  await Plotly.react(
    plot,
    traces,
    {
      font: { family: FONT, color: INK, size: 12 },
      margin: { l: 10, r: 10, t: 24, b: 10 },
      hoverlabel: { bgcolor: "white", bordercolor: PALE, font: { family: FONT, color: INK }, align: "left" },
      hovermode: "closest",
      showlegend: false,
      // On a touch screen, a drag must scroll the page.
      ...(matchMedia("(pointer: coarse)").matches && { dragmode: false }),
      ...layout,
    },
    {
      responsive: true,
      displaylogo: false,
      scrollZoom: false,
      modeBarButtons: [["toImage", layout.scene ? "resetCameraDefault3d" : "resetScale2d"]],
    },
  );
  if (isNew) plot.on("plotly_relayout", (change) => change.annotations || placeLabels(plot));
  await placeLabels(plot);
}

const ruler = document.createElement("canvas").getContext("2d");
const DISTANCES = [5, 16, 30, 46];
const CROSSING_COST = 28; // a label goes this much farther to keep off an arrow
const TURNS = [0, 30, -30, 60, -60, 90, -90, 135, -135, 180].map((degrees) => (degrees * Math.PI) / 180);

// Gives each label the first free place around its point, and leaves out one that finds none.
function placeLabels(plot) {
  if (!plot.labels.length) return;
  const { xaxis, yaxis } = plot._fullLayout;
  const anchors = plot.labels.map((label) => ({ x: xaxis.c2p(label.x), y: yaxis.c2p(label.y), w: 2, h: 2 }));
  const origin = { x: xaxis.c2p(0) || 0, y: yaxis.c2p(0) || yaxis._length };
  const taken = [...anchors];
  const shafts = plot.arrows.flatMap(({ x, y }) =>
    Array.from({ length: 30 }, (_, at) => ({ x: xaxis.c2p((x * at) / 30), y: yaxis.c2p((y * at) / 30), w: 0, h: 0 })),
  );
  const inside = ({ x, y, w, h }) => x >= w && y >= h && x + w <= xaxis._length && y + h <= yaxis._length;
  const collide = (a, b) => Math.abs(a.x - b.x) < a.w + b.w && Math.abs(a.y - b.y) < a.h + b.h;
  const beside = (heading, half) => Math.max(-1, Math.min(1, 1.6 * heading)) * half;

  const notes = plot.labels.flatMap((label, at) => {
    const anchor = anchors[at];
    if (!inside(anchor)) return [];
    const text = shortened(label.text, xaxis._length < 400 ? 17 : undefined);
    const size = label.minor || xaxis._length < 400 ? 10.5 : 12;
    ruler.font = `${size}px ${FONT}`;
    const [w, h] = [ruler.measureText(text).width / 2 + 2, size * 0.65];
    const outward = Math.atan2(anchor.y - origin.y, anchor.x - origin.x);
    const places = (label.minor ? DISTANCES.slice(0, 1) : DISTANCES)
      .flatMap((distance) =>
        TURNS.map((turn) => {
          const [cos, sin] = [Math.cos(outward + turn), Math.sin(outward + turn)];
          const [ax, ay] = [cos * distance + beside(cos, w), sin * distance + beside(sin, h)];
          return { x: anchor.x + ax, y: anchor.y + ay, w, h, ax, ay, distance };
        }),
      )
      .filter((box) => inside(box) && !taken.some((other) => collide(box, other)));
    if (!places.length) return [];
    const costs = places.map((box) => box.distance + CROSSING_COST * shafts.some((dot) => collide(box, dot)));
    const best = places[costs.indexOf(Math.min(...costs))];
    taken.push(best);
    return {
      x: xaxis.c2r(label.x),
      y: yaxis.c2r(label.y),
      ax: best.ax,
      ay: best.ay,
      text: literal(text),
      font: { size, color: label.color },
      bgcolor: label.minor ? undefined : "rgba(255,255,255,0.72)",
      borderpad: 0,
      borderwidth: 0,
      arrowhead: 0,
      arrowwidth: 0.5,
      arrowcolor: best.distance > DISTANCES[0] ? MUTED : "rgba(0,0,0,0)",
    };
  });
  return Plotly.relayout(plot, { annotations: [...plot.arrows, ...notes] });
}
