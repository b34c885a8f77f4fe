// Data that lies inside a report. It answers as the server does, and filters and sorts as `table.py` does.

const PAGE = 100;

function embeddedSource() {
  const parts = new Map();

  function part(name) {
    if (!parts.has(name)) parts.set(name, JSON.parse($(`data-${name}`)?.textContent ?? "null"));
    return parts.get(name);
  }

  function ofStep(kind, { step }, suffix = "") {
    const position = part("run").steps.findIndex((each) => each.name === step);
    if (part(`lost-${position}`)) throw new Error(part(`lost-${position}`));
    return part(`${kind}-${position}${suffix}`);
  }

  function shows(row, show) {
    if (show === "wrong") return row.right === false;
    if (show.endsWith("reviewed")) return Boolean(row.fixed) === (show === "reviewed");
    if (show === "retried") return row.retried;
    return row.status === show || row.by === show;
  }

  function* tests(asked) {
    if (asked.show) yield (row) => shows(row, asked.show);
    for (const [name, value] of Object.entries(asked)) {
      if (/^c\d+$/.test(name)) yield (row) => row.cells[name.slice(1)] === value;
    }
    if ("want" in asked) yield (row) => row.pair?.[0] === asked.want && row.pair[1] === (asked.got ?? row.pair[1]);
    const named = /^"?(?:item |#)(\d+)"?$/i.exec(asked.q?.trim() ?? "");
    if (named) return yield (row) => row.i === Number(named[1]);
    const text = (row) => [...row.cells, ...(row.more ?? []).map(([, value]) => value), row.error].join("\n");
    for (const term of searchTerms(asked.q)) yield (row) => (row.text ??= text(row).toLowerCase()).includes(term);
  }

  function sorted(rows, order) {
    const [column, sign] = [Math.abs(order), order.startsWith("-") ? -1 : 1];
    const rank = (text) => (/^-?\d+(\.\d+)?$/.test(text) ? [0, Number(text)] : [1, text.slice(0, 200).toLowerCase()]);
    const ranked = rows.filter((row) => row.cells[column]).map((row) => [...rank(row.cells[column]), row]);
    ranked.sort((a, b) => sign * (a[0] - b[0] || (a[1] > b[1]) - (a[1] < b[1])));
    return [...ranked.map((each) => each[2]), ...rows.filter((row) => !row.cells[column])];
  }

  function filtered(asked, without) {
    let { rows } = ofStep("rows", asked);
    for (const test of tests(Object.fromEntries(Object.entries(asked).filter(([name]) => name !== without))))
      rows = rows.filter(test);
    return rows;
  }

  function tally(asked) {
    const whole = ofStep("tally", asked);
    if (tests(asked).next().done) return whole;
    const among = filtered(asked, "show");
    const counted = ([show, total]) => [show, total && among.filter((row) => show === "all" || shows(row, show)).length];
    const facet = ({ column, name, values }) => {
      const counts = new Map(values.map(([value]) => [value, 0]));
      for (const { cells } of filtered(asked, `c${column}`))
        if (counts.has(cells[column])) counts.set(cells[column], counts.get(cells[column]) + 1);
      return { column, name, values: [...counts].sort((a, b) => b[1] - a[1]) };
    };
    const counts = Object.fromEntries(Object.entries(whole.counts).map(counted));
    return { ...whole, counts, facets: whole.facets.map(facet) };
  }

  function has({ run, against }) {
    const [own, other] = part("runs").runs;
    return (!run || run === "latest" || own.id.startsWith(run)) && (!against || other?.id === against);
  }

  async function read(name, asked = {}) {
    if (!has(asked)) throw new Error("This report does not hold that run. `wf report RUN` writes one that does.");
    return answers[name](asked);
  }

  const answers = {
    runs: () => part("runs"),
    run: () => part("run"),
    overview: () => part("overview"),
    step: (asked) => ofStep("step", asked),
    tally,
    file: ({ sha256 }) => part(`file-${sha256}`),
    rows(asked) {
      const { columns } = ofStep("rows", asked);
      let rows = filtered(asked);
      if (asked.sort) rows = sorted(rows, asked.sort);
      const from = Math.min(Number(asked.from ?? 0), Math.floor(Math.max(rows.length - 1, 0) / PAGE) * PAGE);
      return { columns, total: rows.length, from, rows: rows.slice(from, from + PAGE) };
    },
    row(asked) {
      const { columns, rows } = ofStep("rows", asked);
      if (!rows[asked.item]) throw new Error(`This report has no item ${asked.item}.`);
      const talk = ofStep("talks", asked, `-${Math.floor(asked.item / 1000)}`)?.[asked.item];
      return { columns, row: rows[asked.item], talk: talk === undefined ? [] : talk };
    },
    changes(asked) {
      const [all, from] = [ofStep("changes", asked), Number(asked.from ?? 0)];
      if (!all) throw new Error("The other run has no rows of this step.");
      return { ...all, from, listed: all.pairs.length, pairs: all.pairs.slice(from, from + PAGE) };
    },
  };
  return { isLive: false, has, read };
}
