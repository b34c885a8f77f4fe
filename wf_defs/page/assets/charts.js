// Confusions, and accuracy against cost.

const MOST_IN_A_MATRIX = 10;

function confusionsView(at, { score, by_person }) {
  const rowsOf = (want, got) => address({ run: at.run, step: at.step, want, got });
  const most = score.confusions[0]?.count;
  const confusion = (each) => [
    h("a", { href: rowsOf(...each.keys) }, each.want ? breakable(each.want) : h("i", "nothing")),
    h("a", { href: rowsOf(...each.keys) }, each.got ? breakable(each.got) : h("i", "no answer")),
    h("span.measured", meter(each.count / most), number(each.count)),
  ];
  const label = (each) => [
    h("a", { href: rowsOf(each.key) }, breakable(each.name)),
    number(each.count),
    ...[each.precision, each.recall, each.f1].map((share) => percent(share, 0)),
  ];
  const perLabel = section(
    "Each label",
    plainTable(["Label", ">Rows", ">Precision", ">Recall", ">F1"], score.labels.map(label)),
  );
  const isFew = score.labels.length <= MOST_IN_A_MATRIX && score.labels.every(({ name }) => name.length <= 24);
  return h(
    ".sheet",
    h(
      "dl.stats.large",
      stat("accuracy", percent(score.accuracy), `95% interval: ${interval(score)}`),
      stat("right", number(score.correct), `of ${number(score.count)}`),
      stat("wrong", number(score.count - score.correct)),
      typeof score.nearest === "number" && stat("nearest example", percent(score.nearest), "its own label, no model"),
      score.skipped > 0 && stat("left out", number(score.skipped), "with nothing wanted"),
      by_person > 0 && stat("corrected", number(by_person), "counted by the model's own answers"),
    ),
    h(
      ".columns",
      isFew && section("Wanted against got", matrixView(score, rowsOf)),
      isFew && perLabel,
      most &&
        h(
          ".confused",
          section("Most often confused", plainTable(["Wanted", "Got", ">Rows"], score.confusions.map(confusion))),
        ),
      !isFew && perLabel,
    ),
  );
}

function matrixView({ labels, confusions }, rowsOf) {
  const given = confusions.some((each) => each.got === null) ? [...labels, { name: "no answer", key: "" }] : labels;

  function cell(want, got) {
    const confused = confusions.find(({ keys }) => keys[0] === want.key && keys[1] === got.key);
    const total = want === got ? Math.round(want.recall * want.count) : confused?.count;
    if (!total) return h("td");
    const style = { "--strength": `${Math.round(12 + (43 * total) / want.count)}%` };
    const attributes = { href: rowsOf(want.key, got.key), title: `Wanted ${want.name}, got ${got.name}`, style };
    return h("td", h("a", { ...attributes, class: want === got ? "good" : "bad" }, number(total)));
  }

  const line = (want) =>
    h(
      "tr",
      h("th", breakable(want.name)),
      given.map((got) => cell(want, got)),
    );
  const head = h(
    "tr",
    h("th", h("small", "wanted ↓  got →")),
    given.map((got) => h("th", h("span", got.name))),
  );
  return h(".scroll", h("table.matrix", h("thead", head), h("tbody", labels.filter((each) => each.count).map(line))));
}

/** Round values that take in the range. */
function ticks(low, high) {
  const rough = (high - low) / 5;
  const step = [1, 2, 5, 10]
    .map((factor) => factor * 10 ** Math.floor(Math.log10(rough)))
    .find((size) => size >= rough);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, position) => Number(((first + position) * step).toPrecision(6)));
}

const isBeaten = (trial, trials) =>
  trials.some(
    ({ accuracy, cost_usd }) =>
      accuracy >= trial.accuracy &&
      cost_usd <= trial.cost_usd &&
      (accuracy > trial.accuracy || cost_usd < trial.cost_usd),
  );

/** Without a price for each, the trials stand side by side in their order. */
function plotView(trials) {
  const hasPrices = trials.every((trial) => trial.cost_usd !== null) && trials.some((trial) => trial.cost_usd);
  const [width, height, left, right, top, bottom] = [Math.min(900, innerWidth - 70), 330, 52, 30, 16, 48];
  const xs = hasPrices
    ? ticks(0, 1.05 * Math.max(...trials.map((trial) => trial.cost_usd)))
    : [-0.5, trials.length - 0.5];
  const ys = ticks(Math.min(...trials.map((trial) => trial.low)), Math.max(...trials.map((trial) => trial.high)));
  const x = (value) => left + ((value - xs[0]) / (xs.at(-1) - xs[0])) * (width - left - right);
  const y = (value) => height - bottom - ((value - ys[0]) / (ys.at(-1) - ys[0])) * (height - top - bottom);
  const best = hasPrices
    ? trials.filter((trial) => !isBeaten(trial, trials)).sort((a, b) => a.cost_usd - b.cost_usd)
    : trials;

  function point(trial, position) {
    const [cx, cy] = [x(hasPrices ? trial.cost_usd : position), y(trial.accuracy)];
    return h(
      "g.point",
      { class: !best.includes(trial) && "beaten" },
      h("title", `${describeSet(trial.set)}: ${percent(trial.accuracy)}, ${cost(trial)}`),
      h("path", { d: `M${cx - 4},${y(trial.low)} h8 m-4,0 V${y(trial.high)} m-4,0 h8` }),
      h("circle", { cx, cy, r: 11 }),
      h("text", { x: cx, y: cy + 4 }, `${trial.number}`),
    );
  }

  const labelled = width < 500 ? xs.filter((_, position) => position % 2 === 0) : xs;
  return h(
    "svg.plot",
    { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "Accuracy against cost" },
    ys.map((value) => [
      h("line", { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
      h("text.y", { x: left - 8, y: y(value) + 4 }, `${Number((100 * value).toFixed(2))}%`),
    ]),
    hasPrices && labelled.map((value) => h("text", { x: x(value), y: height - bottom + 18 }, `$${value}`)),
    h(
      "text",
      { x: (left + width - right) / 2, y: height - 6 },
      hasPrices ? "Cost with nothing reused" : "No costs to compare: give each model a price",
    ),
    hasPrices &&
      h("path.frontier", { d: `M${best.map((trial) => `${x(trial.cost_usd)},${y(trial.accuracy)}`).join(" L")}` }),
    trials.map(point),
  );
}
