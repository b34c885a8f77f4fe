// One row beside the list: its input, its answer to confirm or correct, and its conversation.

const MOST_BUTTONS = 9;
let reviewKeys = {};
/** Keeps what was picked or typed for the open row, before another is opened. Gives false if that fails. */
let keepEdits = () => true;
/** The last save, until the reviewer moves on: the row that it led to, and how to take it back. */
let lastSave = null;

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
    row.retried && badge("retried"),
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
  [reviewKeys, keepEdits] = [{}, () => true];
  return [
    h(
      "header.bar",
      h("h2", `Row ${row.i}`),
      "right" in row && h("span.badge", { class: row.right ? "good" : "bad" }, row.right ? "right" : "wrong"),
      rowBadges(row, columns),
      h("span.grow"),
      tool("↑", "Previous row (k)", () => moveBy(-1)),
      tool("↓", "Next row (j)", () => moveBy(1)),
      tool("×", "Close (Esc)", closeRow),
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

  const keep = (fields) => source.change("correct", { run: at.run, step: at.step, item: row.i, fields });

  /** Gives whether it was kept. */
  async function send(fields, said) {
    // While this waited for its turn, another row may have been opened.
    if (state().item !== `${row.i}`) return false;
    const field = document.activeElement;
    field.blur();
    try {
      const others = await keep(fields);
      const named = others.slice(0, 5).join(", ") + (others.length > 5 ? ", …" : "");
      toast(`Row ${row.i} ${said}${others.length ? `, and so ${count(others.length, "equal row")}: ${named}` : ""}`);
      for (const name in typed) delete typed[name];
      return true;
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: error.message });
      // What was typed ahead was meant for the next row.
      typedAhead.length = 0;
      field.focus();
      return false;
    }
  }

  async function save() {
    if (!(await send(typed, isEdited() ? "corrected" : "confirmed"))) return;
    await moveOn();
    lastSave = { ledTo: location.hash, takeBack };
  }

  async function takeBack() {
    await keep(row.fixed ?? null);
    toast(`Row ${row.i} is as it was`);
    await go(changed({ item: row.i, from: at.from }), { replace: true });
  }

  const isEdited = () => Object.entries(typed).some(([name, text]) => text !== (standing[name] ?? ""));
  const undo = async () => row.fixed && (await send(null, "is the model's again")) && render();
  keepEdits = async () => {
    if (state().item !== `${row.i}` || !isEdited()) return true;
    const isKept = await send(typed, "corrected");
    if (isKept) await render();
    return isKept;
  };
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

  const form = h(
    ".review",
    h("dl.fields", Object.entries(allowed).map(field)),
    problem,
    h(
      ".actions",
      h("button.primary", { onclick: (event) => event.detail < 2 && inTurn(save) }, saveLabel, h("kbd", "c")),
      row.fixed && h("button", { onclick: () => inTurn(undo) }, "Undo", h("kbd", "u")),
      h("small", "Later runs use it in place of the model."),
    ),
  );
  function edit() {
    const control = form.querySelector("input, textarea") ?? form.querySelector(".choice");
    control.focus();
    control.select?.();
  }

  function undoLast() {
    const last = lastSave;
    lastSave = null;
    return last?.ledTo === location.hash ? last.takeBack() : undo();
  }

  Object.assign(reviewKeys, { c: save, u: undoLast, e: edit });
  return form;
}

/** The questions that wait, each with all that it asks about. */
function gatesView(run) {
  const more = run.gate_count - run.gates.length;
  return [run.gates.map((gate) => gateView(run, gate)), more > 0 && empty(`${number(more)} more wait behind these.`)];
}

/** Answering one question draws the others anew. */
const gateNotes = new Map();

function gateView(run, gate) {
  const name = JSON.stringify([run.id, gate.step, gate.item]);
  const note = h("input", { placeholder: "A note, if you like", "aria-label": "Note", "data-gate": name });
  note.value = gateNotes.get(name) ?? "";
  note.addEventListener("input", () => gateNotes.set(name, note.value));
  if (document.activeElement.dataset.gate === name) queueMicrotask(() => note.focus());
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
      gateNotes.delete(name);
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
