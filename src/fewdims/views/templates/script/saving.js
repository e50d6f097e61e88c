// Figures and tables as files.

const SAVED_WIDTH = 680; // 180 mm, the width of a journal's page
const PIXELS_PER_PIXEL = 4; // 384 to the inch at that width

function download(blob, name) {
  const link = html("a", { href: URL.createObjectURL(blob), download: `${data.stem}-${name}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function saveFigure(id, format, zoom) {
  const chart = FIGURES[id]();
  const { node } = drawChart(chart, SAVED_WIDTH, { zoom });
  const drawing = new Blob([new XMLSerializer().serializeToString(node)], { type: "image/svg+xml" });
  download(format === "svg" ? drawing : await asPng(drawing), `${chart.name ?? id}.${format}`);
}

async function asPng(drawing) {
  const image = html("img", { src: URL.createObjectURL(drawing) });
  await image.decode();
  const canvas = html("canvas", {
    width: PIXELS_PER_PIXEL * image.width,
    height: PIXELS_PER_PIXEL * image.height,
  });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

// A table is a list of columns, each a heading and its cells.
const byComponent = (columns) => columns.map((values, component) => [brief(component), values]);
const byVariable = (columns) => [["Variable", variables.names], ...byComponent(columns)];

function rowTable() {
  const flagged = new Set(rows.worst);
  const cells = (column) =>
    column.values.map((value, row) =>
      value !== null && (column.levels || column.times) ? valueOf(column, row) : value,
    );
  return [
    ["Row", rows.names],
    ...byComponent(rows.scores),
    ["T²", rows.t2],
    ["Prediction error", rows.spe],
    ["Outlier", everyRow.map((row) => (flagged.has(row) ? "yes" : "no"))],
    ["Driven by", everyRow.map((row) => (flagged.has(row) ? rows.drivers[row] : null))],
    // Where rare levels are lumped, the page does not hold each row's own.
    ...data.colourings.filter((column) => !column.lumped).map((column) => [column.name, cells(column)]),
  ];
}

const TABLES = {
  scores: rowTable,
  outliers: () => rowTable().map(([heading, cells]) => [heading, rows.worst.map((row) => cells[row])]),
  loadings: () => byVariable(variables.loadings),
  contributions: () => byVariable(variables.contributions),
  cos2: () =>
    byVariable(variables.correlations.map((values) => values.map((r) => Number((r * r).toPrecision(6))))),
};
for (const [file, { names, values }] of Object.entries(data.supplementary)) {
  TABLES[file] = () => [["Column", names], ...byComponent(values)];
}

// A spreadsheet would run text that starts like a formula, even in quotes.
function csvCell(cell) {
  if (typeof cell !== "string") return cell ?? "";
  const guard = /^(\s*[-+=@]|[\t\r])/.test(cell) && !Number.isFinite(Number(cell)) ? "'" : "";
  return `"${guard}${cell.replaceAll('"', '""')}"`;
}

function saveTable(name) {
  const columns = TABLES[name]().map(([heading, cells]) => [heading, ...cells]);
  const records = columns[0].map((_, at) => `${columns.map((cells) => csvCell(cells[at])).join(",")}\r\n`);
  download(new Blob(["\ufeff", ...records], { type: "text/csv" }), `${name}.csv`); // the mark tells Excel of UTF-8
}
