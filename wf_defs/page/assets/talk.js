// A conversation: attempts in order, each with its turns.

const SPEAKERS = { user: "prompt", assistant: "model" };

function talkView(talk, ownStep) {
  if (talk === null) return empty("This report had no room for this conversation. `wf show` has it.");
  const isOnlyOwn = talk.every((entry) => entry.step === ownStep);
  return h(
    "ol.talk",
    talk.map((entry) => attemptView(entry, isOnlyOwn)),
  );
}

function attemptView(entry, isOnlyOwn) {
  const place = present([
    !isOnlyOwn && entry.step,
    entry.round && `round ${entry.round}`,
    entry.inner_items && `part ${entry.inner_items.join(".")}`,
    entry.number > 1 && `attempt ${entry.number}`,
    entry.moved && "before rows were moved",
  ]);
  const facts = present([
    entry.model,
    entry.reused_from
      ? `from run ${entry.reused_from.slice(0, 8)}`
      : entry.duration_s > 0.0005 && duration(entry.duration_s),
    (entry.input_tokens || entry.output_tokens) &&
      `${number(entry.input_tokens ?? 0)} → ${number(entry.output_tokens ?? 0)} tokens`,
    entry.cost_usd && dollars(entry.cost_usd) + (entry.reused_from ? " saved" : ""),
    entry.resent && `${count(entry.resent, "request")} sent again${entry.resent_for ? `: ${entry.resent_for.join("; ")}` : ""}`,
  ]);
  return h(
    "li.attempt",
    h(
      "header",
      badge(entry.by ? `by ${entry.by}` : entry.outcome),
      place.length && h("strong.where", place.join(", ")),
      h("span.facts", facts.join(" · ")),
    ),
    entry.turns.map(turnView),
    entry.error && h("pre.problem", entry.error),
    entry.waiting && h("pre.pending", entry.waiting),
  );
}

function turnView(turn) {
  const speaker = turn.role === "tool" && turn.name ? `tool ${turn.name}` : (SPEAKERS[turn.role] ?? turn.role);
  return h(
    ".turn",
    { "data-role": turn.role },
    h(".speaker", speaker),
    turn.given && h("pre.given", turn.given),
    (turn.files ?? []).map(fileView),
    turn.text && h("pre", { class: turn.failed && "problem" }, turn.text),
  );
}

function fileView({ media_type, sha256 }) {
  const holder = h(".file");
  const show = (url) => {
    if (!url) holder.append(`An attached file (${media_type}) that is not at hand.`);
    else if (url.startsWith("data:image/")) holder.append(h("img", { src: url, alt: "An attached picture" }));
    else holder.append(h("a", { href: url, download: `${sha256.slice(0, 12)}.pdf` }, "Save the attached PDF"));
  };
  source.read("file", { sha256 }).then(show, () => show(null));
  return holder;
}
