// The list of attempts. Their text enters the page only as text nodes.
"use strict";

const PAGE_SIZE = 25;
const SNIPPET = 200;
const SNIPPET_LEAD = 24;
const MOST_MARKS = 200;
const TYPING_PAUSE_MS = 120;

const $ = (id) => document.getElementById(id);
const attempts = JSON.parse($("data").textContent);

let found = attempts;
let anyTerm = null;
let page = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function terms(query) {
  // Phones type curly quotes.
  return [...query.matchAll(/["“]([^"”]+)["”]|\S+/g)].map(([word, phrase]) =>
    (phrase ?? word).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+"),
  );
}

function marked(text) {
  const parts = anyTerm ? text.split(anyTerm, 2 * MOST_MARKS) : [];
  const rest = text.slice(parts.join("").length);
  return [...parts.map((part, index) => (index % 2 ? element("mark", "", part) : part)), rest];
}

function snippet(text) {
  const start = anyTerm ? Math.max(0, text.search(anyTerm) - SNIPPET_LEAD) : 0;
  return marked((start ? "…" : "") + text.slice(start, start + SNIPPET));
}

function summary({ step, place, outcome, texts }) {
  const hit = anyTerm && Object.values(texts).find((text) => anyTerm.test(text));
  const asked = texts.Prompt ?? texts.Item ?? texts.Command;
  const answered = texts.Error ?? texts.Reply;
  const isElsewhere = hit && ![asked, answered].some((text) => text && anyTerm.test(text));
  return element(
    "summary",
    "",
    element("span", "where", element("span", "name", step), " ", element("span", "quiet", place)),
    element("span", `badge ${outcome}`, outcome === "ok" ? "answered" : outcome),
    element("span", "snippet quiet", ...snippet(asked ?? "")),
    element("span", "snippet", ...snippet((isElsewhere ? hit : answered) ?? "")),
  );
}

function row(attempt) {
  const made = element("details", "attempt", summary(attempt));
  const fill = () => {
    for (const [name, text] of Object.entries(attempt.texts)) {
      made.append(element("h3", "", name), element("pre", name.toLowerCase(), ...marked(text)));
    }
    made.append(element("p", "quiet", attempt.facts));
  };
  made.addEventListener("toggle", fill, { once: true });
  return made;
}

function show() {
  const first = page * PAGE_SIZE;
  const shown = found.slice(first, first + PAGE_SIZE);
  const [from, to, all] = [first + 1, first + shown.length, found.length].map((count) => count.toLocaleString("en"));
  const nothing = attempts.length ? "Nothing matches." : "This run has no prompts, replies or failed attempts.";
  $("list").replaceChildren(...shown.map(row));
  $("count").textContent = shown.length ? `${from}–${to} of ${all}` : nothing;
  $("previous").disabled = page === 0;
  $("next").disabled = first + PAGE_SIZE >= found.length;
}

function search() {
  const sources = terms($("search").value);
  const patterns = sources.map((source) => new RegExp(source, "iu"));
  const [step, outcome] = [$("step").value, $("outcome").value];
  const holds = (attempt, pattern) =>
    pattern.test(attempt.place) || Object.values(attempt.texts).some((text) => pattern.test(text));
  anyTerm = sources.length ? new RegExp(`(${sources.join("|")})`, "iu") : null;
  found = attempts.filter(
    (attempt) =>
      (!step || attempt.step === step) &&
      (!outcome || attempt.outcome === outcome) &&
      patterns.every((pattern) => holds(attempt, pattern)),
  );
  page = 0;
  show();
}

function turn(pages) {
  page += pages;
  show();
  $("attempts").scrollIntoView();
}

let typing;
$("search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_PAUSE_MS);
});
$("step").addEventListener("change", search);
$("outcome").addEventListener("change", search);
$("previous").addEventListener("click", () => turn(-1));
$("next").addEventListener("click", () => turn(1));
for (const box of document.querySelectorAll("[data-step]")) {
  box.addEventListener("click", () => {
    $("step").value = box.dataset.step;
    search();
  });
}
search();

// In a graph that is wider than the page, the step that needs attention starts in view.
const graph = document.querySelector("#graph .scrolls");
const trouble = graph.querySelector(".failed, .waiting, .running");
if (trouble) graph.scrollLeft = trouble.getBoundingClientRect().right - graph.getBoundingClientRect().right + 32;
