// Draws what the address says, and again whenever that or the run changes.

const FOLLOW_MS = { running: 1000, other: 4000 };
let source;
let turn = 0;
let rendering;
let followTimer;
let searchTimer;

class Overtaken extends Error {}

const render = () => (rendering = renderNow());

async function renderNow() {
  const { token, ...at } = state();
  if (token) {
    source.takeToken?.(token);
    history.replaceState(null, "", address(at));
  }
  const [own, began] = [++turn, performance.now()];
  const read = async (name, asked) => {
    const answer = await source.read(name, asked);
    if (own !== turn) throw new Overtaken();
    return answer;
  };
  clearTimeout(followTimer);
  let isRunning = false;
  try {
    isRunning = await show(at, read);
  } catch (error) {
    if (own !== turn) return;
    if (!drawn.has("top")) draw("top", "bare", () => topView());
    layOut({ side: $("steps").hasChildNodes() });
    clear("notices", "pager");
    draw("content", error.message, () => h("p.empty", { role: "alert" }, withCode(error.message)));
  }
  // A slow answer is asked for less often, so that watching a long run does not slow it down.
  const wait = Math.max(FOLLOW_MS[isRunning ? "running" : "other"], 4 * (performance.now() - began));
  if (source.isLive) followTimer = setTimeout(() => document.hidden || render(), wait);
}

function layOut({ side = false, tools = false, drawer = false }) {
  [$("side").hidden, $("tools").hidden, $("drawer").hidden] = [!side, !tools, !drawer];
  if (!drawer) clear("drawer");
}

/** A new screen starts at its top; one that is only brought up to date stays where it is. */
function drawContent(screen, shown, build) {
  const isNew = draw("content", [screen, shown], build) && $("content").dataset.screen !== JSON.stringify(screen);
  $("content").dataset.screen = JSON.stringify(screen);
  if (isNew) [window, $("content")].forEach((scrolled) => scrolled.scrollTo(0, 0));
}

let listing = null;
let counted = {};

/** Returns whether what it shows is still running. */
async function show(at, read) {
  if (at.list || at.comparison || (!at.run && source.isLive)) return showList(at, read, (listing = await read("runs")));
  const run = await read("run", { run: at.run });
  at = { ...at, run: run.id, step: at.step ?? firstStep(run) };
  const step = run.steps.find((each) => each.name === at.step);
  const drawFrame = () => {
    const comparisons = (listing?.comparisons ?? []).filter(({ trials }) =>
      trials.some((each) => each.run_id === run.id),
    );
    draw("top", [listing?.project, run], () => topView(listing?.project, run));
    draw("steps", [run.id, run.steps, at.step, comparisons], () => stepsView(run, at.step, comparisons));
  };
  document.title = `${run.pipeline} · ${inWords(run.status)}`;
  drawFrame();
  draw("notices", [run.id, run.errors, run.warnings, run.gate_count, run.status, at.step], () =>
    noticesView(run, at.step),
  );
  if (step?.has_rows) {
    await showRows(at, read, run, step);
  } else {
    const told = await read(at.step ? "step" : "overview", { run: run.id, step: at.step });
    layOut({ side: true });
    clear("facets", "pager");
    listedRows = [];
    draw("heading", step ?? null, () => step && headingView(at, step, []));
    drawContent([run.id, at.step], [told, step ?? run], () =>
      step ? stepView(run, step, told) : overviewView(run, told),
    );
  }
  if (!listing?.runs.some((each) => each.id === run.id)) {
    const isFirst = !listing;
    listing = await read("runs");
    if (isFirst) return show(state(), read);
  }
  return run.status === "running";
}

function showList(at, read, { project, runs, comparisons }) {
  const comparison = comparisons.find((each) => each.id === at.comparison);
  document.title = project ?? "wf";
  layOut({});
  clear("notices", "heading", "steps", "facets", "pager");
  listedRows = [];
  draw("top", project ?? "", () => topView(project));
  drawContent(at, listing, () => (comparison ? comparisonView(comparison, runs) : runsView(at, listing)));
  return runs.some((run) => run.status === "running");
}

async function showRows(at, read, run, step) {
  const own = { run: run.id, step: step.name };
  const others = (listing?.runs ?? []).filter(
    (each) => each.id !== run.id && each.pipeline === run.pipeline && !each.preview,
  );
  const against = at.against ?? (others.find((each) => each.started < run.started) ?? others.at(-1))?.id;
  const tab = at.tab === "changes" && !against ? undefined : at.tab;
  const detail = at.item && (await read("row", { ...own, item: at.item }));
  if (!searchTimer) $("search").value = at.q ?? "";
  if (tab === "changes") {
    const found = { ...(await read("changes", { ...own, against, from: at.from })), against };
    const total = found.listed ?? found.changed;
    [listedRows, listedPage] = [found.pairs.map(([, row]) => row.i), { from: found.from, total }];
    noteOpenRow(at.item);
    drawContent([own, tab, against, at.from], [found, others], () => changesView(at, run, others, found));
    draw("pager", [at, total], () => pagerView(found.from, found.pairs.length, total));
  } else if (!tab) {
    const page = (listedPage = await read("rows", rowQuery(at)));
    listedRows = page.rows.map((row) => row.i);
    noteOpenRow(at.item);
    drawContent(rowQuery(at), page, () => rowsView(at, page));
    draw("pager", [at, page.total], () => pagerView(page.from, page.rows.length, page.total));
  }
  layOut({ side: true, tools: !tab, drawer: Boolean(detail) });
  if (detail && draw("drawer", [own, detail], () => drawerView(at, detail))) $("drawer").scrollTo(0, 0);
  markOpenRow(at.item);

  function drawCounts(tally) {
    const tabs = [[null, "Rows"], tally?.score && ["confusions", "Confusions"], against && ["changes", "Side by side"]];
    const leftOut =
      tally?.left_out > 0 &&
      h("span.badge.warn", `The last ${count(tally.left_out, "row")} did not fit in this report`);
    draw("heading", [at, step.about, tabs], () => [headingView(at, step, tabs.filter(Boolean)), leftOut]);
    draw("chips", [at, tally?.counts], () => tally && chipsView(at, tally));
    draw("facets", [at, tally?.facets], () => tally && facetsView(at, tally));
  }

  // The counts need every row, so they come after the first rows. Until then the last ones will do.
  drawCounts(counted.of === address(own) ? counted.tally : null);
  const tally = await read("tally", { ...rowQuery(at), ...own });
  counted = { of: address(own), tally };
  drawCounts(tally);
  if (tab === "confusions") {
    listedRows = [];
    clear("pager");
    drawContent([own, tab], tally, () =>
      tally.score ? confusionsView(at, tally) : empty("No `score` step judges these rows."),
    );
  }
}

addEventListener("DOMContentLoaded", () => {
  source = $("data-run") ? embeddedSource() : servedSource();
  $("search").addEventListener("input", () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(() => {
      searchTimer = null;
      go(filtered({ q: $("search").value || null }), { replace: "q" in state() });
    }, 150);
  });
  addEventListener("hashchange", render);
  addEventListener("keydown", onKey);
  document.addEventListener("visibilitychange", () => document.hidden || render());
  render();
});
