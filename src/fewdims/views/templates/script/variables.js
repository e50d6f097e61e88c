// The figures of the variables: their arrows, the circle and the loadings.

// The arrows of some variables, and of any that the search has found.
function variableArrows(picked, place, colour) {
  const tip = (at) => ({ ...place(at), name: variables.names[at] });
  const wanted = view.found.variables.slice(0, MOST_FOUND_LABELS);
  const [found, tips] = [highlight(wanted.map(tip)), picked.filter((at) => !wanted.includes(at)).map(tip)];
  const layers = [{ kind: "arrows", points: [...tips, ...found.layer.points], colour }, found.layer];
  return { layers, labels: [...found.labels, ...tips] };
}

const arrowsNote = (picked, count) =>
  picked.length < count && `Arrows for ${picked.length} of ${count.toLocaleString("en")} variables`;

function circle() {
  const pair = chosenPair();
  const place = (at) => ({ x: variables.correlations[view.x][at], y: variables.correlations[view.y][at] });
  const picked = plane(pair).circle;
  const drawn = variableArrows(picked, place, BLUE);
  const described = (name, point) => ({
    ...point,
    name,
    tip: () => [name, `${number(point.x)}, ${number(point.y)}`],
  });
  const dots = variables.names.map((name, at) => ({ ...described(name, place(at)), colour: BLUE }));
  const extra = variables.supplementary.map(({ name, correlations }) =>
    described(name, { x: correlations[view.x], y: correlations[view.y], colour: RED }),
  );
  const side = (component) => ({ title: titles[component], range: [-1.12, 1.12], grid: false });
  return {
    name: `circle-${pair.map(brief).join("-")}`,
    x: side(view.x),
    y: side(view.y),
    equal: true,
    aspect: 0.84,
    layers: [
      ORIGIN,
      line(
        ring((angle) => ({ x: Math.cos(angle), y: Math.sin(angle) })),
        { colour: MUTED, width: 0.9 },
      ),
      {
        kind: picked.length < dots.length ? "marks" : "room",
        points: dots,
        radius: dots.length > 100 ? 1.7 : 2.8,
        opacity: 0.4,
      },
      ...drawn.layers,
      { kind: "arrows", points: extra, colour: RED },
    ],
    labels: [...extra, ...drawn.labels],
    note: sentences(arrowsNote(picked, variables.count), extra.length && "Red arrows are supplementary"),
  };
}

function loadingPoint(component, at, place) {
  const [value, name, { interval }] = [variables.loadings[component][at], variables.names[at], variables];
  const ends = interval && [interval.low[component][at], interval.high[component][at]];
  const tip = () => [
    name,
    `${brief(component)}: ${number(value)}${ends ? ` (${ends.map(number).join(" to ")})` : ""}`,
  ];
  return { ...place(value), name, tip, ends: ends?.map(place) };
}

function loadingCurves(components) {
  const { places, title, names } = variables.curve;
  const curves = components.map((component) =>
    places.map((x, at) => loadingPoint(component, at, (y) => ({ x, y }))),
  );
  const found = highlight(view.found.variables.flatMap((at) => curves.map((points) => points[at])));
  const layers = curves.flatMap((points, at) => {
    const [colour, dash] = [GROUP_COLOURS[components[at]], DASHES[components[at] % DASHES.length]];
    const band = variables.interval && [
      ...points.map(({ ends }) => ends[0]),
      ...points.map(({ ends }) => ends[1]).reverse(),
    ];
    return [
      line(band ?? [], { fill: colour, tint: 0.15 }),
      line(points, { colour, dash, width: 1.7 }),
      { kind: "marks", points: names ? points.map((point) => ({ ...point, colour })) : [], radius: 2.5 },
    ];
  });
  return {
    x: {
      title,
      margin: 0.02,
      whole: places.every(Number.isInteger),
      names: names?.map((name, at) => [places[at], name]),
    },
    y: { title: "Loading" },
    layers: [{ ...ORIGIN, points: [{ y: 0 }] }, ...layers, found.layer],
    labels: found.labels,
    note: sentences(variables.statement, variables.interval && `Bands are ${data.interval}s`),
  };
}

function loadingBars(components) {
  const wanted = view.found.variables.slice(0, MOST_FOUND_LABELS);
  const shown = [...new Set([...plane(chosenPair()).bars, ...wanted])].sort((a, b) => a - b);
  const thickness = 0.76 / components.length;
  const series = components.map((component, order) =>
    shown.map((at, row) =>
      loadingPoint(component, at, (x) => ({ x, y: row - 0.38 + (order + 0.5) * thickness })),
    ),
  );
  const layers = series.flatMap((points, order) => [
    {
      kind: "bars",
      colour: GROUP_COLOURS[components[order]],
      points: points.flatMap(({ x, y }) => [
        { x: 0, y: y - thickness / 2 },
        { x, y: y + thickness / 2 },
      ]),
    },
    { kind: "room", points },
    whiskers(variables.interval ? points.map(({ ends }) => ends) : []),
  ]);
  const found = highlight(wanted.flatMap((at) => series.map((points) => points[shown.indexOf(at)])));
  return {
    x: { title: "Loading" },
    y: {
      title: "",
      range: [shown.length - 0.5, -0.5],
      grid: false,
      names: shown.map((at, row) => [row, variables.names[at]]),
    },
    rows: Math.max(7 * components.length + 4, Math.min(44, 420 / shown.length)),
    layers: [...layers, { kind: "rules", points: [{ x: 0 }], colour: MUTED }, found.layer],
    note: sentences(
      shown.length < variables.count &&
        `The ${shown.length} strongest of ${variables.count.toLocaleString("en")} variables`,
      variables.interval && `Lines are ${data.interval}s`,
    ),
  };
}

function loadings() {
  const components = [...view.loadings].sort((a, b) => a - b);
  const entries = titles.map((name, component) => ({
    name,
    colour: GROUP_COLOURS[component],
    sign: variables.curve ? "line" : "bar",
    dash: DASHES[component % DASHES.length],
    key: component,
    off: !components.includes(component),
    toggle: titles.length > 1 && (() => update({ loadings: toggled(view.loadings, component) })),
  }));
  const chart = (variables.curve ? loadingCurves : loadingBars)(components);
  return { ...chart, name: ["loadings", ...components.map(brief)].join("-"), legends: [{ entries }] };
}
