// One row beside the list: its input, its answer to confirm or correct, and its conversation.

const MOST_BUTTONS = 9;
let reviewKeys = {};
let actsDone = Promise.resolve();

/** Keys typed ahead are meant for the next row, so each act waits for the one before. */
const inTurn = (act) => (actsDone = actsDone.then(act).catch(reportError));

const answerOf = (row, columns) =>
  Object.fromEntries(columns.flatMap((column, at) => (column.kind === "answer" ? [[column.name, row.cells[at]]] : [])));

function reviewState(row, columns) {
  const answer = answerOf(row, columns);
  return (
    row.fixed && (Object.entries(row.fixed).every(([name, text]) => answer[name] === text) ? "confirmed" : "corrected")
  );
}

function rowBadges(row, columns) {
  const review = reviewState(row, columns);
  return present([
    row.status !== "succeeded" && badge(row.status),
    row.by && badge(`by ${row.by}`),
    review && !(row.by === "person" && review === "confirmed") && badge(review),
  ]);
}

const fieldList = (pairs) =>
  h(
    "dl.fields",
    pairs.map(([name, text]) => [h("dt", name), h("dd", text || h("span.faint", "empty"))]),
  );

/** A quote in its source, with its page. */
const quoteView = ({ name, page, before, text, after }) =>
  h(
    "figure.quote",
    h("figcaption", name, page !== null && `, page ${page}`),
    h("blockquote", before, h("mark", text), after),
  );

function drawerView(at, { columns, row, talk, allowed }) {
  const inputs = columns.flatMap((column, position) =>
    column.kind === "answer" ? [] : [[column.name, row.cells[position]]],
  );
  const tool = (label, title, act) =>
    h("button.icon", { title, "aria-label": title, onclick: () => inTurn(act) }, label);
  reviewKeys = {};
  return [
    h(
      "header.bar",
      h("h2", `Row ${row.i}`),
      "right" in row && h("span.badge", { class: row.right ? "good" : "bad" }, row.right ? "right" : "wrong"),
      rowBadges(row, columns),
      h("span.grow"),
      tool("↑", "Previous row (k)", () => moveBy(-1)),
      tool("↓", "Next row (j)", () => moveBy(1)),
      tool("×", "Close (Esc)", () => go(changed({ item: null }))),
    ),
    row.quotes && [h("h3", "Quotes"), row.quotes.map(quoteView)],
    h("h3", "Input"),
    fieldList([...inputs, ...(row.more ?? [])]),
    h("h3", "Answer"),
    row.error && h("pre", { class: row.status === "waiting" ? "pending" : "problem" }, row.error),
    allowed ? reviewForm(at, row, answerOf(row, columns), allowed) : answerView(row, columns),
    talk?.length !== 0 && [h("h3", "Conversation"), talkView(talk, at.step)],
  ];
}

function answerView(row, columns) {
  return [
    row.status === "succeeded" && fieldList(Object.entries(answerOf(row, columns))),
    reviewState(row, columns) === "corrected" && [h("h3", "Corrected to"), fieldList(Object.entries(row.fixed))],
  ];
}

function reviewForm(at, row, answer, allowed) {
  const standing = { ...answer, ...row.fixed };
  const typed = {};
  const problem = h("pre.problem", { hidden: "", role: "alert" });
  const isOneChoice = Object.values(allowed).filter((values) => values.length).length === 1;

  async function send(fields, said) {
    // While this waited for its turn, another row may have been opened.
    if (state().item !== `${row.i}`) return;
    // Once it is kept, the row may leave the filtered list, so its neighbour is found first.
    const next = fields && listedRows.includes(row.i) ? listedRows[listedRows.indexOf(row.i) + 1] : undefined;
    try {
      await source.change("correct", { run: at.run, step: at.step, item: row.i, fields });
      toast(`Row ${row.i} ${said}`);
      document.activeElement.blur();
      await (next !== undefined
        ? go(changed({ item: next }), { replace: true })
        : render().then(() => fields && moveBy(1)));
    } catch (error) {
      problem.hidden = false;
      problem.textContent = error.message;
    }
  }

  const isEdited = () => Object.entries(typed).some(([name, text]) => text !== standing[name]);
  const save = () => send(typed, isEdited() ? "corrected" : "confirmed");
  const undo = () => row.fixed && send(null, "is the model's again");
  const saveLabel = h("span", "Confirm");

  function type(name, text) {
    typed[name] = text;
    saveLabel.textContent = isEdited() ? "Save" : "Confirm";
  }

  function choices(name, values) {
    const isNumbered = !("1" in reviewKeys);
    const pick = (value) => {
      type(name, value);
      buttons.forEach((button, position) => button.setAttribute("aria-pressed", values[position] === value));
      return isOneChoice && row.status === "succeeded" && save();
    };
    const buttons = values.map((value, position) => {
      if (isNumbered) reviewKeys[position + 1] = () => pick(value);
      const attributes = {
        type: "button",
        "aria-pressed": `${value === standing[name]}`,
        onclick: (event) => event.detail < 2 && inTurn(() => pick(value)),
      };
      return h("button.choice", attributes, isNumbered && h("kbd", `${position + 1}`), value);
    });
    return h(".choices", { role: "group", "aria-label": name }, buttons);
  }

  function field([name, values], position) {
    const [text, list] = [standing[name] ?? "", `allowed-${position}`];
    const attributes = { "aria-label": name, oninput: (event) => type(name, event.target.value) };
    const control = !values.length
      ? h(
          "textarea",
          { ...attributes, rows: Math.min(12, Math.ceil(text.length / 50) + text.split("\n").length - 1 || 1) },
          text,
        )
      : values.length <= MOST_BUTTONS
        ? choices(name, values)
        : [
            h("input", {
              ...attributes,
              list,
              value: text,
              autocomplete: "off",
              onfocus: (event) => event.target.select(),
            }),
            h(
              "datalist",
              { id: list },
              values.map((value) => h("option", { value })),
            ),
          ];
    const was =
      row.status === "succeeded" && text !== answer[name] && h("small", `This run's answer: ${answer[name] ?? ""}`);
    return [h("dt", name), h("dd", control, was)];
  }

  function saveOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !event.target.matches("input, textarea"))
      return;
    event.preventDefault();
    inTurn(save);
  }

  const form = h(
    ".review",
    { onkeydown: saveOnEnter },
    h("dl.fields", Object.entries(allowed).map(field)),
    problem,
    h(
      ".actions",
      h("button.primary", { onclick: (event) => event.detail < 2 && inTurn(save) }, saveLabel, h("kbd", "c")),
      row.fixed && h("button", { onclick: () => inTurn(undo) }, "Undo", h("kbd", "u")),
      h("small", "Later runs use it in place of the model."),
    ),
  );
  Object.assign(reviewKeys, { c: save, u: undo, e: () => form.querySelector("input, textarea, .choice").focus() });
  return form;
}

/** The questions that wait, each with all that it asks about. */
function gatesView(run) {
  const more = run.gate_count - run.gates.length;
  return [run.gates.map((gate) => gateView(run, gate)), more > 0 && empty(`${number(more)} more wait behind these.`)];
}

function gateView(run, gate) {
  const note = h("input", { placeholder: "A note, if you like", "aria-label": "Note" });
  const problem = h("pre.problem", { hidden: "", role: "alert" });

  async function answer(yes) {
    const buttons = document.querySelectorAll(".gate button");
    buttons.forEach((button) => (button.disabled = true));
    try {
      await source.change("approve", {
        run: run.id,
        leg: run.leg,
        step: gate.step,
        item: gate.item,
        note: note.value,
        yes,
      });
      toast(yes ? "Approved. The run goes on." : "Rejected.");
      await render();
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: error.message });
      buttons.forEach((button) => (button.disabled = false));
    }
  }

  const command = `wf approve ${run.id.slice(0, 8)} --step ${gate.step}${gate.item === null ? "" : ` --item ${gate.item}`}`;
  return h(
    "section.card.gate",
    h("h2", `${gate.step} asks${gate.item === null ? "" : ` about row ${gate.item}`}`),
    h("pre.question", gate.question),
    gate.drafts.map(([name, text]) => h(".turn", h(".speaker", name), h("pre", text))),
    problem,
    source.isLive
      ? h(
          ".actions",
          note,
          h("button.primary", { onclick: () => answer(true) }, "Approve"),
          h("button.danger", { onclick: () => answer(false) }, "Reject"),
        )
      : h("p", "Answer with ", h("code", command)),
  );
}
