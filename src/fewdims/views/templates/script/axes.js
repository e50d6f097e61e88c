// Scales, their ticks, and the frame that they draw.
//
// An axis has a `title`, and may have: a fixed `range`; `linear`, the value beyond which it is logarithmic;
// `times` (milliseconds since 1970), `percent` or `whole` numbers; `names`, as pairs of a place and its text.

const TICK_SIZE = 11;
const DAY = 86_400_000;

function scale(axis, [low, high], [start, end]) {
  const { linear } = axis;
  const bend = (value) => (linear && value > linear ? linear * (1 + Math.log10(value / linear)) : value);
  const unbend = (value) => (linear && value > linear ? linear * 10 ** (value / linear - 1) : value);
  const slope = (end - start) / (bend(high) - bend(low));
  return {
    range: [low, high],
    length: Math.abs(end - start),
    place: (value) => (value === null ? NaN : start + slope * (bend(value) - bend(low))),
    valueAt: (pixel) => unbend(bend(low) + (pixel - start) / slope),
  };
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}

function scientific(value) {
  const [digits, power] = Number(value.toPrecision(12)).toExponential().split("e");
  const raised = String(Number(power)).replace(/./g, (sign) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign] ?? "⁻");
  return `${digits === "1" ? "" : `${digits}×`}10${raised}`;
}

function numberTicks(axis, low, high, count) {
  const step = Math.max(roundStep((high - low) / count), axis.whole ? 1 : 0);
  const unit = axis.percent ? 100 : 1;
  const decimals = Math.max(0, -Math.floor(Math.log10(step * unit) + 1e-9));
  const largest = Math.max(-low, high);
  const write = (value) => {
    if (largest >= 1e7 || decimals > 5) return value ? scientific(value) : "0";
    const options = { minimumFractionDigits: decimals, useGrouping: largest >= 1e4 }; // years have no comma
    return (value * unit || 0).toLocaleString("en", options) + (axis.percent ? "%" : "");
  };
  return multiples(step, low, high).map((value) => [value, signed(write(value))]);
}

const writtenTime = (time, letters) => new Date(time).toISOString().slice(0, letters).replace("T", " ");

function timeTicks(low, high, count) {
  const least = (high - low) / count;
  const seconds = [1, 5, 15, 60, 300, 900, 3600, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800, 1_209_600];
  const step = 1000 * seconds.find((each) => 1000 * each >= least);
  if (step) {
    const letters = step >= DAY ? 10 : step >= 60_000 ? 16 : 19;
    return multiples(step, low, high).map((time) => [time, writtenTime(time, letters)]);
  }
  const months =
    [1, 2, 3, 6].find((each) => each * 31 * DAY >= least) ?? 12 * Math.ceil(roundStep(least / 366 / DAY));
  const monthOf = (time) => 12 * new Date(time).getUTCFullYear() + new Date(time).getUTCMonth();
  return multiples(months, monthOf(low), monthOf(high))
    .map((month) => new Date(0).setUTCFullYear(0, month))
    .filter((time) => time >= low)
    .map((time) => [time, writtenTime(time, months < 12 ? 7 : 4)]);
}

function ticksOf(axis, range, count) {
  const [low, high] = extent(range);
  if (axis.names) return axis.names.filter(([place]) => low <= place && place <= high);
  if (axis.times) return timeTicks(low, high, count);
  if (!axis.linear || high <= axis.linear || high < 5 * low) return numberTicks(axis, low, high, count);
  const [first, last] = [Math.floor(Math.log10(Math.max(axis.linear, low))), Math.log10(high)];
  const factors = 3 * (last - first) < count ? [1, 2, 5] : [1];
  const values = multiples(Math.ceil((last - first) / count), first, last).flatMap((power) =>
    factors.map((factor) => factor * 10 ** power),
  );
  const halfway = factors.length > 1 ? [axis.linear / 2] : [];
  const write = (value) =>
    !value || (axis.linear >= 1e-3 && high < 1e6) ? number(value) : scientific(value);
  return [0, ...halfway, ...values]
    .filter((value) => low <= value && value <= high)
    .map((value) => [value, write(value)]);
}

// Keeps every so-manieth tick, so that none runs into the next.
function spaced(ticks, place) {
  const clear = (a, b) => Math.abs(place(a[0]) - place(b[0])) > (widthOf(a[1] + b[1], TICK_SIZE) + 12) / 2;
  for (let every = 1; ; every++) {
    const kept = ticks.filter((_, at) => at % every === 0);
    if (kept.every((tick, at) => !at || clear(kept[at - 1], tick))) return kept;
  }
}

// The lines of each name on the upright axis, which wrap so that they stay whole.
const tickLines = (words, figureWidth) => wrapped(words, 0.38 * figureWidth, TICK_SIZE);

function leftMargin(axis, ticks, figureWidth) {
  const widths = ticks
    .flatMap(([, words]) => tickLines(words, figureWidth))
    .map((line) => widthOf(line, TICK_SIZE));
  return Math.max(12, ...widths) + (axis.title ? 32 : 12);
}

function drawAxes(chart, { left, right, top, bottom, x, y, width }) {
  const grid = { colour: GRID, width: 0.8 };
  const edge = { colour: MUTED, width: 0.8 };
  const small = { size: TICK_SIZE, colour: INK, kind: "tick" };
  const across = spaced(ticksOf(chart.x, x.range, Math.max(4, x.length / 55)), x.place).map(
    ([value, words]) => {
      const [at, half] = [x.place(value), widthOf(words, TICK_SIZE) / 2];
      return [
        chart.x.grid !== false && segment(at, top, at, bottom, grid),
        segment(at, bottom, at, bottom + 4, edge),
        text(words, clamp(at, half, width - half), bottom + 13, { ...small, anchor: "middle" }),
      ];
    },
  );
  const up = ticksOf(chart.y, y.range, Math.max(4, y.length / 45)).map(([value, words]) => {
    const [at, lines] = [y.place(value), tickLines(words, width)];
    const middle = (line) => at + 12 * (line - (lines.length - 1) / 2);
    return [
      chart.y.grid !== false && segment(left, at, right, at, grid),
      segment(left - 4, at, left, at, edge),
      svg(
        "g",
        { class: "name" },
        lines.map((line, n) => text(line, left - 7, middle(n), { ...small, anchor: "end" })),
      ),
    ];
  });
  const title = { size: 13, anchor: "middle", kind: "title" };
  const half = widthOf(chart.x.title, title.size) / 2;
  return [
    svg(
      "g",
      { class: "across" },
      across,
      text(chart.x.title, Math.min((left + right) / 2, width - half), bottom + 33, title),
    ),
    svg("g", { class: "up" }, up, text(chart.y.title, 9, (top + bottom) / 2, { ...title, turn: -90 })),
    stroke(
      [
        { x: left, y: top },
        { x: left, y: bottom },
        { x: right, y: bottom },
      ],
      edge,
    ),
  ];
}
