// The figures whose points are rows: scores, the two lines, outliers, and rows in time.

function valueOf(column, row) {
  const value = column.values[row];
  if (value === null) return "(missing)";
  if (column.levels) return column.levels[value];
  return column.times ? writtenTime(value, 19).replace(/( 00:00)?:00$/, "") : String(value);
}

// How the rows look under the chosen colour and shape, in every figure alike.
function rowLook() {
  const [colouring, shaping] = [view.color, view.shape].map((at) => data.colourings[at]);
  const marking = shaping ?? (colouring?.levels && colouring);
  const columns = [...new Set([colouring, shaping])].filter(Boolean);
  const key = (column, code) => `${data.colourings.indexOf(column)}:${code}`;
  const off = (column, code) => view.hidden.includes(key(column, code));
  const range = extent(colouring?.values ?? []);
  const colourOf = (value) => {
    if (colouring.levels) return colouring.colours[value];
    const share = (value - range[0]) / (range[1] - range[0]);
    return value === null
      ? PALE
      : GRADIENT[Math.round((Number.isNaN(share) ? 0.5 : share) * (GRADIENT.length - 1))];
  };
  const legend = (column) => {
    if (!column.levels) {
      const axis = {
        times: column.times,
        whole: column.values.every((value) => !(value % 1)),
        write: number,
      };
      const entries = column.values.includes(null) ? [{ name: "(missing)", colour: PALE }] : [];
      return { title: column.name, gradient: { range, axis }, entries };
    }
    const entries = column.levels.map((name, code) => ({
      name,
      colour: column === colouring ? colourOf(code) : MUTED,
      shape: column === marking ? code : 0,
      key: key(column, code),
      off: off(column, code),
      toggle: () => update({ hidden: toggled(view.hidden, key(column, code)) }),
    }));
    return { title: column.name, entries };
  };
  return {
    colouring,
    off,
    legends: columns.map(legend),
    shows: (row) => !columns.some((column) => column.levels && off(column, column.values[row])),
    point: (row) => ({
      row,
      name: rows.names[row],
      colour: colouring ? colourOf(colouring.values[row]) : BLUE,
      shape: marking ? marking.values[row] : 0,
      tip: () => [rows.names[row], ...columns.map((column) => `${column.name}: ${valueOf(column, row)}`)],
    }),
  };
}

// Interleaved, so that the last group of a sorted table does not bury the others.
const interleaved = (some) =>
  some.length < 1000 ? some : [...some].sort((a, b) => (a % 8) - (b % 8) || a - b);

// The layers of a figure whose points are rows. `place(row)` gives the coordinates, and any change of look.
function rowChart(
  look,
  place,
  { among = everyRow, order = interleaved, named = [], labels = [], faint } = {},
) {
  const point = (row) => ({ ...look.point(row), ...place(row) });
  const wanted = new Set(view.found.rows);
  const found = highlight(among.filter((row) => wanted.has(row)).map(point));
  const names = named.filter(({ row }) => look.shows(row) && !wanted.has(row));
  const points = order(among.filter(look.shows)).map(point);
  return {
    layers: [
      { kind: "marks", points, ...pointStyle(among.length), ...(faint && { opacity: 0.3 }) },
      found.layer,
    ],
    labels: [
      ...found.labels,
      ...labels,
      ...names.map((label) => ({ ...point(label.row), colour: INK, ...label })),
    ],
    legends: look.legends,
    note: rows.statement,
  };
}

function ellipses({ colouring, off }, [across, up]) {
  return colouring.ellipses
    .filter(({ code }) => !off(colouring, code))
    .map(({ code, centre, shape }) => {
      const [width, height] = [across, up].map((at) => Math.sqrt(shape[at][at]));
      const lag = Math.acos(clamp(shape[across][up] / (width * height) || 0, -1, 1));
      const at = (angle) => ({
        x: centre[across] + width * Math.cos(angle),
        y: centre[up] + height * Math.cos(angle + lag),
      });
      const colour = colouring.colours[code];
      return line(ring(at), {
        colour,
        width: 1.1,
        fill: colour,
        tint: colouring.levels.length <= 5 ? 0.07 : 0,
      });
    });
}

function categoryCentres(pair) {
  const { categories, centres } = plane(pair);
  return categories.map((name, at) => {
    const [x, y] = pair[0] < pair[1] ? centres[at] : [...centres[at]].reverse();
    return { x, y, name, colour: DARK_RED, shape: 3, tip: () => [name] };
  });
}

const minorLabel = (row) => ({ row, colour: MUTED, minor: true });

function loneScores(look) {
  const named = (rows.labelled ? everyRow : []).map(minorLabel);
  const chart = rowChart(look, (row) => ({ x: rows.scores[0][row], y: rows.numbers[row] }), { named });
  return { ...chart, x: { title: titles[0] }, y: { title: "Row number", whole: true } };
}

function scores() {
  const [look, pair] = [rowLook(), chosenPair()];
  if (pair.length < 2) return loneScores(look);
  const { arrows, stretch, named, true_scale: equal } = plane(pair).biplot;
  const [u, v] = pair.map((component) => variables.loadings[component]);
  const drawn = variableArrows(
    view.arrows ? arrows : [],
    (at) => ({ x: stretch * u[at], y: stretch * v[at] }),
    "#48545f",
  );
  const place = (row) => ({ x: rows.scores[view.x][row], y: rows.scores[view.y][row] });
  const centres = view.arrows ? categoryCentres(pair) : [];
  const labels = [...drawn.labels, ...centres];
  const chart = rowChart(look, place, { labels, named: named.map(minorLabel), faint: centres.length > 0 });
  const room = [...everyRow.map(place), ...labels.map(({ x, y }) => ({ x: 1.2 * x, y: 1.15 * y }))];
  const rims = view.ellipses && look.colouring ? ellipses(look, pair) : [];
  return {
    ...chart,
    name: `${view.arrows ? "biplot" : "scores"}-${pair.map(brief).join("-")}`,
    x: { title: titles[view.x] },
    y: { title: titles[view.y] },
    equal,
    layers: [
      ORIGIN,
      { kind: "room", points: room },
      ...rims,
      ...chart.layers,
      ...drawn.layers,
      { kind: "marks", points: centres, radius: 3.4 },
    ],
    note: sentences(
      chart.note,
      view.arrows && arrowsNote(arrows, variables.numeric),
      centres.length && "Dark diamonds are the centres of categories",
    ),
  };
}

// A cube from -1 to 1, seen without perspective.
function scores3d() {
  const triple = [view.x, view.y, view.z];
  const ranges = triple
    .map((component) => extent(rows.scores[component]))
    .map((ends) => widened(ends, 1.1 * (ends[1] - ends[0]) || 1));
  const inCube = ranges.map((range) => scale({}, range, [-1, 1]).place);
  const [cos, sin, level, rise] = [
    Math.cos(view.turn),
    Math.sin(view.turn),
    Math.cos(view.tilt),
    Math.sin(view.tilt),
  ];
  const project = ([a, b, c]) => {
    const away = a * sin + b * cos;
    return { x: a * cos - b * sin, y: c * level + away * rise, depth: away * level - c * rise };
  };
  const far = [sin < 0 ? -1 : 1, cos < 0 ? -1 : 1, -1]; // where the three walls stand
  const moved = (corner, side, value) => corner.map((each, at) => (at === side ? value : each));
  const layers = [0, 1, 2].flatMap((side) => {
    const [next, last] = [(side + 1) % 3, (side + 2) % 3];
    const corners = [
      [-1, -1],
      [-1, 1],
      [1, 1],
      [1, -1],
      [-1, -1],
    ].map(([a, b]) => moved(moved(far, next, a), last, b));
    return line(corners.map(project), { colour: PALE, width: 0.8, fill: GRID, tint: 0.3 });
  });
  const leftmost = [
    [far[0], -far[1], 0],
    [-far[0], far[1], 0],
  ].sort((a, b) => project(a).x - project(b).x)[0];
  const edges = [[0, -far[1], -1], [-far[0], 0, -1], leftmost];
  edges.forEach((edge, side) => {
    const on = (value) => project(moved(edge, side, value));
    const [start, middle, end] = [-1, 0, 1].map(on);
    const heading = Math.atan((end.y - start.y) / (end.x - start.x));
    const outward = Math.sign(middle.y * Math.cos(heading) - middle.x * Math.sin(heading));
    const beside = ({ x, y }, gap) => ({
      x: x - outward * gap * Math.sin(heading),
      y: y + outward * gap * Math.cos(heading),
    });
    const ticks = ticksOf({}, ranges[side], 5).map(([value, name]) => [inCube[side](value), name]);
    const across = (value) =>
      [1, 0, 2].map((step) => moved(moved(far, (side + step) % 3, -far[(side + step) % 3]), side, value));
    layers.push(
      line(
        ticks.flatMap(([value]) => [...across(value).map(project), null]),
        { colour: PALE, width: 0.5 },
      ),
    );
    if (Math.hypot(end.x - start.x, end.y - start.y) < 0.7) return; // seen end on
    const widest = Math.max(...ticks.map(([, name]) => name.length));
    const gap = 0.12 + 0.022 * widest * Math.abs(side === 2 ? 1 : Math.sin(heading)); // flat numbers beside a slanted edge
    const title = { ...beside(middle, 2 * gap + 0.1), name: titles[triple[side]], size: 13, kind: "title" };
    const numbers = ticks.map(([value, name]) => ({ ...beside(on(value), gap), name, size: 10.5 }));
    layers.push({
      kind: "words",
      points: [...numbers, { ...title, turn: side === 2 ? -90 : (-180 * heading) / Math.PI }],
    });
  });
  const places = everyRow.map((row) =>
    project(triple.map((component, side) => inCube[side](rows.scores[component][row]))),
  );
  const order = (some) => some.sort((a, b) => places[b].depth - places[a].depth);
  const chart = rowChart(rowLook(), (row) => places[row], { order });
  return {
    ...chart,
    name: `scores-${triple.map(brief).join("-")}`,
    x: { range: [-2.06, 1.6] },
    y: { range: [-1.95, 1.75] },
    equal: true,
    bare: true,
    aspect: 1,
    heights: [250, 480],
    layers: [...layers, ...chart.layers],
    drag: (right, down) => ({ turn: view.turn + right / 120, tilt: clamp(view.tilt + down / 160, 0, 1.3) }),
  };
}

function lines() {
  const { titles: names, rows: among, points, fits, statement } = data.lines;
  const places = new Map(among.map((row, at) => [row, { x: points[0][at], y: points[1][at] }]));
  const chart = rowChart(rowLook(), (row) => places.get(row), { among });
  const point = ([x, y]) => ({ x, y });
  const styles = [{ colour: INK }, { colour: RED, dash: "6 3" }];
  const layers = fits.flatMap(({ ends, residuals }, at) => [
    line(
      residuals.flatMap((pair) => [...pair.map(point), null]),
      { colour: styles[at].colour, width: 0.7, opacity: 0.5 },
    ),
    line(ends.map(point), { ...styles[at], width: 1.8 }),
  ]);
  return {
    ...chart,
    x: { title: names[0] },
    y: { title: names[1] },
    equal: true,
    layers: [...layers, ...chart.layers],
    legends: [
      ...chart.legends,
      { entries: fits.map(({ title }, at) => ({ name: title, sign: "line", ...styles[at] })) },
    ],
    note: statement && `Shown: ${statement}`,
  };
}

const limitRules = (x, y) => ({
  kind: "rules",
  points: [{ x }, { y }].filter((at) => at.x ?? at.y),
  ...LIMIT,
});
const LIMIT_ENTRY = { name: data.limits, sign: "line", ...LIMIT };

function outliers() {
  const [look, [across, up]] = [rowLook(), rows.map];
  const ranks = new Map(rows.worst.map((row, rank) => [row, rank]));
  const kinds = [
    { name: "Within the limits", colour: BLUE },
    { name: `Outliers (${rows.outliers.toLocaleString("en")})`, colour: RED, shape: 3 },
    { name: "The most extreme", colour: DARK_RED, shape: 3 },
  ].slice(0, rows.extreme ? 3 : 2);
  const place = (row) => {
    const { colour, shape } = kinds[ranks.has(row) + (ranks.get(row) < rows.extreme)];
    const tip = () => [
      ...look.point(row).tip(),
      ...(ranks.has(row) ? [`Driven by ${rows.drivers[row]}`] : []),
    ];
    return { x: across.values[row], y: up.values[row], tip, ...(!look.legends.length && { colour, shape }) };
  };
  const chart = rowChart(look, place, {
    named: rows.worst.slice(0, data.style.MOST_NAMED_OUTLIERS).map((row) => ({ row })),
  });
  const side = ({ title, top, linear }) => ({
    title,
    linear,
    range: [-0.02 * (linear ? 3 * linear : top), top],
  });
  const bent = (axis, { linear }) => linear && `The ${axis} axis is logarithmic beyond ${scientific(linear)}`;
  const limits = limitRules(across.limit, up.limit);
  return {
    ...chart,
    x: side(across),
    y: side(up),
    aspect: 0.7,
    note: sentences(chart.note, bent("horizontal", across), bent("vertical", up)),
    layers: [limits, ...chart.layers],
    legends: [
      ...chart.legends,
      { entries: [...(look.legends.length ? [] : kinds), ...(limits.points.length ? [LIMIT_ENTRY] : [])] },
    ],
  };
}

// The curve of `valueAt(row, its place in time)`, with the rows as points if they have colours or shapes.
function overTime(name, title, valueAt, limit) {
  const [look, { axis, places, rows: among }] = [rowLook(), data.time];
  const points = new Map(
    among.map((row, at) => {
      const tip = () => [...look.point(row).tip(), `${title}: ${number(valueAt(row, at))}`];
      return [row, { x: places[at], y: valueAt(row, at), tip }];
    }),
  );
  const chart = rowChart(look, (row) => points.get(row), { among });
  const [[dots, found], marked] = [chart.layers, look.legends.length > 0];
  const curve = line(
    among.map((row) => (look.shows(row) ? points.get(row) : null)),
    { colour: marked ? PALE : BLUE },
  );
  return {
    ...chart,
    name: `${name}-over-time`,
    x: { ...axis, range: widened(extent(places), 1.02 * (places.at(-1) - places[0])) },
    y: { title },
    heights: [170, 170],
    layers: [
      limitRules(null, limit),
      curve,
      { ...dots, kind: marked ? "marks" : "room", radius: 0.7 * dots.radius },
      found,
    ],
    legends: [...chart.legends, { entries: limit ? [LIMIT_ENTRY] : [] }],
  };
}

const scoreOverTime = (component) =>
  overTime(brief(component), titles[component], (row) => rows.scores[component][row]);

function distanceOverTime(order) {
  const { title, values, limit } = data.time.distances[order];
  return overTime(
    title
      .toLowerCase()
      .normalize("NFKD")
      .replace(/('s)? /g, "-"),
    title,
    (_, at) => values[at],
    limit,
  );
}
