// The project's runs, and a comparison.

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const describeSet = (set) =>
  Object.entries(set)
    .map(([name, value]) => `${name}=${asText(value)}`)
    .join(", ");

/** A report lists the run that it is held against, but has none of its screens. */
const runLink = (run, fields, label) =>
  source.has({ run, ...fields }) ? h("a", { href: address({ run, ...fields }) }, label) : h("span", label);

function runsView(at, { runs, comparisons, older }) {
  if (!runs.length)
    return empty("No runs yet. Start one with ", h("code", "wf run PIPELINE"), ", and it will appear here.");
  const previews = runs.filter((run) => run.preview).length;
  const hides = previews > 0 && previews < runs.length && !at.previews;
  const line = (run) => [
    h(
      ".run",
      runLink(run.id, {}, [h("strong", run.pipeline), " ", h("span.id", run.id.slice(0, 8))]),
      badge(run.status),
      runKind(run),
      h("small.set", describeSet(run.set)),
    ),
    run.accuracy !== null && h("span.measured", meter(run.accuracy), percent(run.accuracy)),
    cost(run),
    run.rows && number(run.rows),
    duration(run.duration_s),
    when(run.started),
  ];
  const compared = ({ id, pipeline, time, trials }) => [
    h("a", { href: address({ comparison: id }) }, h("strong", pipeline)),
    Object.keys(trials[0].set).join(", "),
    when(1000 * time),
    `${trials.length}`,
  ];
  return h(
    ".sheet",
    comparisons.length > 0 &&
      section("Comparisons", plainTable(["Pipeline", "Varied", "Made", ">Trials"], comparisons.map(compared))),
    section(
      "Runs",
      plainTable(
        ["Run", ">Accuracy", ">Cost", ">Rows", ">Time", ">Started"],
        runs.filter((run) => !hides || !run.preview).map(line),
      ),
      hides && h("p", h("a", { href: changed({ previews: 1 }) }, `Show ${count(previews, "preview")}`)),
      older > 0 && h("p.faint", `${count(older, "older run")} left out. \`wf runs --all\` lists them.`),
    ),
  );
}

function comparisonView(comparison, runs) {
  const trials = comparison.trials.map((trial, position) => ({ ...trial, number: position + 1 }));
  const scored = trials.filter((trial) => trial.accuracy !== null);
  const [first] = scored;
  const link = (trial, fields, label) =>
    runs.some((run) => run.id === trial.run_id) ? runLink(trial.run_id, fields, label) : label;
  const line = (trial) => [
    h("span.numbered", `${trial.number}`),
    ...Object.values(trial.set).map((value) => h(".varied", link(trial, {}, asText(value)))),
    trial.accuracy !== null && [h("strong", percent(trial.accuracy)), " ", h("small", interval(trial))],
    cost(trial),
    trial !== first &&
      trial.better !== null &&
      link(
        trial,
        { tab: "changes", against: first.run_id },
        `${number(trial.better)} better, ${number(trial.worse)} worse`,
      ),
    trial === first ? h("span.faint", "the others are counted against this") : (trial.error ?? trial.finding),
  ];
  const titles = ["", ...Object.keys(trials[0].set), ">Accuracy", ">Cost", "Rows", "Finding"];
  return h(
    ".sheet",
    h(
      "h2.title",
      `${comparison.pipeline}: ${count(trials.length, "trial")}${first ? ` on ${count(first.count, "row")}` : ""}`,
    ),
    first &&
      section(
        "Accuracy against cost",
        plotView(scored),
        h("p.faint", "A whisker is the 95% interval. A grey trial is beaten by one that costs no more."),
      ),
    section("Trials", plainTable(titles, trials.map(line))),
  );
}
