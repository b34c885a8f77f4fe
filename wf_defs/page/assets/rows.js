// A step's rows: the list, its filters, and two runs side by side.

const SHOWN_AS = {
  all: "All",
  wrong: "Wrong",
  failed: "Failed",
  waiting: "Waiting",
  not_run: "Not done",
  skipped: "Skipped",
  retried: "Retried",
  cascade: "By cascade",
  reviewed: "Reviewed",
  unreviewed: "Not reviewed",
};
const VALUES_SHOWN = 12;
let listedRows = [];
let listedPage = { from: 0, total: 0 };

/** The fields of the address that decide which rows are listed. */
const rowQuery = ({ item, tab, against, more, ...query }) => query;
const filtered = (fields) => changed({ ...fields, from: null, item: null, tab: null });

/** The rows that were listed from the top down to the open one. A row leaves a filtered list once it is corrected. */
let downToOpen = [];

function noteOpenRow(item) {
  const at = listedRows.indexOf(Number(item ?? NaN));
  if (at >= 0 || !item) downToOpen = listedRows.slice(0, at + 1);
}

async function openNeighbour(distance) {
  const open = Number(state().item ?? NaN);
  const above = listedRows.filter((index) => index !== open && downToOpen.includes(index)).length;
  const position = !downToOpen.length ? 0 : distance < 0 ? above - 1 : above + listedRows.includes(open);
  let next = listedRows[position];
  const from = listedPage.from + distance * PAGE;
  if (next === undefined && from >= 0 && from < listedPage.total) {
    await go(changed({ from }), { replace: true });
    next = listedRows.at(distance > 0 ? 0 : -1);
  }
  if (next !== undefined) await go(changed({ item: next }), { replace: !Number.isNaN(open) });
}

async function moveBy(distance) {
  lastSave = null;
  if (await keepEdits()) await openNeighbour(distance);
}

/** After a save. The list is read again first, since the save may have taken rows out of it. */
async function moveOn() {
  const { from } = listedPage;
  await render();
  if (listedPage.from === from) await openNeighbour(1);
}

const closeRow = () => isOpen() && go(changed({ item: null }));

function markOpenRow(item) {
  for (const line of document.querySelectorAll("tr[data-item]")) {
    const isNew = line.dataset.item === item && !line.classList.contains("open");
    line.classList.toggle("open", line.dataset.item === item);
    if (isNew) line.scrollIntoView({ block: "nearest" });
  }
}

function rowLine(row, ...cells) {
  const open = () =>
    getSelection().isCollapsed && inTurn(async () => (await keepEdits()) && go(changed({ item: row.i })));
  const onkeydown = (event) => event.key === "Enter" && !actsOpen && (event.stopPropagation(), open());
  return h("tr", { "data-item": `${row.i}`, tabindex: 0, onclick: open, onkeydown }, h("td.index", `${row.i}`), cells);
}

function widthOf(rows, position) {
  const texts = rows.map((row) => row.cells[position]);
  if (texts.every((text) => text.length <= 16)) return "narrow";
  // A label is of no use unless all of it is seen.
  return texts.every((text) => text.length <= 80 && !/\s/.test(text)) ? "label" : "wide";
}

function answerCell(row, column, text, terms) {
  const fixed = row.fixed?.[column.name];
  const verdict =
    column.scored && "right" in row && h("span.verdict", { class: row.right ? "good" : "bad" }, row.right ? "✓" : "✗");
  if (fixed !== undefined && fixed !== text) return [verdict, text && h("s", breakable(text)), " ", h("ins", breakable(fixed))];
  return [verdict, marked(text, terms)];
}

function rowsView(at, { columns, rows }) {
  if (!rows.length)
    return empty("No row matches. ", h("a", { href: address({ run: at.run, step: at.step }) }, "Show all"));
  const terms = searchTerms(at.q);
  const firstAnswer = columns.findIndex((column) => column.kind === "answer");
  const classes = columns.map((column, i) => `${column.kind} ${widthOf(rows, i)} ${i === firstAnswer ? "first" : ""}`);
  const hasBadges = rows.some((row) => rowBadges(row, columns).length);

  function title(column, position) {
    const order = { [position]: "ascending", [`-${position}`]: "descending" }[at.sort];
    const sort = { ascending: `-${position}`, descending: null }[order];
    const link = h("a", { href: changed({ sort: order ? sort : position, from: null, item: null }) }, column.name);
    return h("th", { class: classes[position], "aria-sort": order }, link);
  }

  function cells(row) {
    const lacksAnswer = row.error && !row.fixed;
    const own = columns.slice(0, lacksAnswer ? firstAnswer : undefined).map((column, position) => {
      const text = row.cells[position].slice(0, 400);
      const content = column.kind === "answer" ? answerCell(row, column, text, terms) : marked(text, terms);
      return h("td", { class: classes[position], "data-name": column.name }, h(".cell", content));
    });
    const attributes = { colspan: columns.length - firstAnswer, class: row.status === "failed" && "lost" };
    return [own, lacksAnswer && h("td.answer.first", attributes, h(".cell", marked(row.error.slice(0, 400), terms)))];
  }

  return h(
    "table.rows",
    h("thead", h("tr", h("th.index", "#"), columns.map(title), hasBadges && h("th"))),
    h(
      "tbody",
      rows.map((row) => rowLine(row, cells(row), hasBadges && h("td.badges", rowBadges(row, columns)))),
    ),
  );
}

function pagerView(from, shown, total, note) {
  const link = (label, start, isThere) =>
    isThere
      ? h("a.button", { href: changed({ from: start || null, item: null }) }, label)
      : h("span.button.off", label);
  const keys = [
    ["j k", "move"],
    ["/", "search"],
    ...(source.isLive
      ? [
          ["c", "confirm"],
          ["1–9 e", "correct"],
          ["u", "undo"],
        ]
      : []),
  ];
  return [
    h("span", { id: "count" }, total ? `${number(from + 1)}–${number(from + shown)} of ${number(total)}` : "0 rows"),
    note && h("span", note),
    h(
      "span.keys",
      keys.map(([key, does]) =>
        h(
          "span",
          key.split(" ").map((each) => h("kbd", each)),
          does,
        ),
      ),
    ),
    total > PAGE && [
      link("Previous", Math.max(from - PAGE, 0), from > 0),
      link("Next", from + PAGE, from + shown < total),
    ],
  ];
}

function chipsView(at, tally) {
  const chip = ([show, total]) => {
    const isOn = (at.show ?? "all") === show;
    const attributes = { href: filtered({ show: show === "all" ? null : show }), "aria-current": isOn && "true" };
    return (
      (total > 0 || isOn) && h("a.chip", { ...attributes, "data-show": show }, SHOWN_AS[show], h("b", number(total)))
    );
  };
  const drop = (label, fields) =>
    h("a.chip.set", { href: filtered(fields), title: "Drop this filter" }, label, h("b", "×"));
  return [
    Object.entries(tally.counts).map(chip),
    Object.keys(at)
      .filter((name) => /^c\d+$/.test(name))
      .map((name) => drop(at[name], { [name]: null })),
    "want" in at &&
      drop(`wanted ${at.want}${"got" in at ? `, got ${at.got || "nothing"}` : ""}`, { want: null, got: null }),
  ];
}

function facetsView(at, tally) {
  return tally.facets.map(({ column, name, values }) => {
    const [field, most] = [`c${column}`, Math.max(values[0][1], 1)];
    const shown = at.more === field ? values : values.filter(([value], i) => i < VALUES_SHOWN || value === at[field]);
    const line = ([value, total]) => {
      const isOn = at[field] === value;
      const attributes = { href: filtered({ [field]: isOn ? null : value }), "aria-current": isOn && "true" };
      return h(
        "a.value",
        { ...attributes, style: { "--share": `${(100 * total) / most}%` } },
        h("span", breakable(value)),
        h("b", number(total)),
      );
    };
    const rest = values.length - shown.length;
    return h(
      ".facet",
      h("h3", name),
      shown.map(line),
      rest > 0 && h("a.rest", { href: changed({ more: field }) }, `${rest} more`),
    );
  });
}

function changesView(at, run, others, found) {
  const name = (other) => 
    present([describeSet(other.set).slice(0, 80) || null, when(other.started), other.id.slice(0, 8)]).join(" · ");
  const option = (other) => h("option", { value: other.id, selected: other.id === found.against && "" }, name(other));
  const onchange = (event) => go(changed({ against: event.target.value, from: null, item: null }));
  const [before, after] = found.columns;
  const inputs = after.flatMap((column, position) => (column.kind === "answer" ? [] : [position]));
  const widths = inputs.map((position) =>
    widthOf(
      found.pairs.map(([, row]) => row),
      position,
    ),
  );

  /** Only the fields that differ from the other run's. */
  function side(row, columns, title, other) {
    const all = columns.flatMap((column, position) =>
      column.kind === "answer" ? [[column, row.cells[position]]] : [],
    );
    const differing = all.filter(([column, text]) => other[column.name] !== text);
    const answers = differing.length ? differing : all;
    const said = ([column, text]) =>
      h("div", all.length > 1 && h("small", `${column.name} `), answerCell({ ...row, fixed: null }, column, text, []));
    const content = row.status === "succeeded" ? answers.map(said) : [badge(row.status), " ", row.error];
    return h("td.answer.first", { "data-name": title }, content);
  }

  const titles = [`Run ${found.against.slice(0, 8)}`, `This run, ${run.id.slice(0, 8)}`].map((id, position) =>
    found.differences[position] ? [h("div", breakable(found.differences[position])), h("small", id)] : id,
  );
  const cell = (row) => (position, i) =>
    h("td", { class: widths[i], "data-name": after[position].name }, h(".cell", breakable(row.cells[position])));
  const line = ([old, row]) =>
    rowLine(
      row,
      inputs.map(cell(row)),
      side(old, before, "that run", answerOf(row, after)),
      side(row, after, "this run", answerOf(old, before)),
    );
  return [
    h(
      ".lead",
      h("label", "Against ", h("select", { onchange }, others.map(option))),
      h(
        "dl.stats",
        ["changed", "same", "added", "removed"].map((kind) => stat(kind, number(found[kind]))),
      ),
    ),
    found.pairs.length
      ? h(
          "table.rows",
          h(
            "thead",
            h(
              "tr",
              h("th.index", "#"),
              inputs.map((i) => h("th", after[i].name)),
              titles.map((title) => h("th.answer.first.run-name", title)),
            ),
          ),
          h("tbody", found.pairs.map(line)),
        )
      : empty("The rows that both runs have got the same answers."),
  ];
}
