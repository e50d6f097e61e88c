// The figures: the page's data and the reader's choices, as charts. What to show was decided in Python.
// Here are the parts that they share, the scree plot, and the list of them all.

const { rows, variables, titles } = data;
const everyRow = [...rows.names.keys()];
const brief = (component) => data.components[component];
const plane = (pair) => variables.planes[[Math.min(...pair), Math.max(...pair)]];
const chosenPair = () => [view.x, view.y].slice(0, titles.length);
const sentences = (...parts) => parts.filter(Boolean).join(". ");
const ring = (placeAt) => Array.from({ length: 121 }, (_, step) => placeAt((step * Math.PI) / 60));
const line = (points, style) => ({ kind: "line", points, ...style });
const ORIGIN = { kind: "rules", points: [{ x: 0 }, { y: 0 }], colour: PALE };
const LIMIT = { colour: INK, dash: "5 4" };
const DASHES = [undefined, "6 3", "7 3 2 3", "2 3"];
const MOST_FOUND_LABELS = 12;

const pointStyle = (count) => ({
  radius: clamp(12.5 / count ** 0.25, 1.7, 4.6),
  opacity: count < 1000 ? 0.85 : 0.6,
});

function toggled(list, item) {
  return list.includes(item) ? list.filter((each) => each !== item) : [...list, item];
}

// Rings and names for the points that the search has found.
function highlight(points) {
  const labels = points.slice(0, MOST_FOUND_LABELS).map(({ x, y, name }) => ({ x, y, name, found: true }));
  return { layer: { kind: "rings", points }, labels };
}

const whiskers = (ends) =>
  line(
    ends.flatMap(([low, high]) => [low, high, null]),
    { colour: INK, width: 0.9 },
  );
const WHISKER_ENTRY = { name: data.interval, colour: INK, sign: "whisker" };

function scree() {
  const { shares, running, percents, noise, q2, kept, interval } = data.scree;
  const curves = [
    { name: "Cumulative", values: running, colour: INK, shape: 0 },
    { name: "Noise would reach", values: noise, colour: RED, dash: "6 3" },
    { name: "Predicted (Q²)", values: q2, colour: GREEN, shape: 1 },
  ].filter(({ values }) => values.length);
  const tip = (at) => () => [
    `Component ${at + 1}: ${percent(shares[at])}`,
    ...curves
      .filter(({ values }) => Number.isFinite(values[at]))
      .map(({ name, values }) => `${name}: ${percent(values[at])}`),
  ];
  const points = (values, more) => values.map((y, at) => ({ x: at + 1, y, tip: tip(at), ...more }));
  const parts = [
    { name: "Kept", colour: BLUE, tops: points(shares).slice(0, kept) },
    { name: "Left out", colour: PALE, tops: points(shares).slice(kept) },
  ].filter(({ tops }) => tops.length);
  const ends = (interval?.low ?? []).map((low, at) =>
    [low, interval.high[at]].map((y) => ({ x: at + 1, y })),
  );
  const last = points(running)[Math.min(kept, shares.length) - 1];
  return {
    x: { title: "Component", range: [0.4, shares.length + 0.6], whole: true, grid: false },
    y: {
      title: "Share of the variance",
      range: [0, 1.09 * Math.max(...running, ...noise, ...(interval?.high ?? []))],
      percent: true,
    },
    aspect: 0.42,
    layers: [
      ...parts.map(({ colour, tops }) => ({
        kind: "bars",
        colour,
        points: tops.flatMap(({ x, y }) => [
          { x: x - 0.38, y: 0 },
          { x: x + 0.38, y },
        ]),
      })),
      { kind: "room", points: points(shares) },
      whiskers(ends),
      ...curves.flatMap(({ values, colour, dash, shape }) => [
        line(points(values), { colour, dash, width: 1.4 }),
        {
          kind: "marks",
          points: dash || shares.length > 30 ? [] : points(values, { colour, shape }),
          radius: 2.5,
        },
      ]),
      { kind: "marks", points: last ? [{ ...last, colour: INK }] : [], radius: 4 },
    ],
    labels: last ? [{ ...last, name: percents[last.x - 1], heading: -2 }] : [],
    legends: [
      {
        entries: [
          ...parts.map((part) => ({ ...part, sign: "bar" })),
          ...curves.map((curve) => ({ ...curve, sign: "line" })),
          ...(interval ? [WHISKER_ENTRY] : []),
        ],
      },
    ],
  };
}

const FIGURES = {
  scores,
  scores3d,
  scree,
  circle,
  loadings,
  lines,
  outliers,
  "score-1": () => scoreOverTime(view.x),
  "score-2": () => scoreOverTime(view.y),
  "score-3": () => scoreOverTime(view.z),
  "distance-1": () => distanceOverTime(0),
  "distance-2": () => distanceOverTime(1),
};
