// Elements, and the state in the address. Data only ever becomes text nodes and attribute values.

const $ = (id) => document.getElementById(id);
const SHAPES = new Set(["svg", "path", "line", "circle", "text", "title", "g"]);

/** `h("td.num", {title: "…"}, child, …)`. Styles are set as properties, since the policy forbids the attribute. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const node = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (name === "style") for (const [key, part] of Object.entries(value)) node.style.setProperty(key, part);
    else if (name === "class") classes.push(...value.split(" ").filter(Boolean));
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.classList.add(...classes);
  node.append(...present(rest));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === "");

const drawn = new Map();

/** Draws a region anew only if what it shows has changed, so that following a run disturbs no typing or selection. */
function draw(id, shown, build) {
  const print = JSON.stringify(shown);
  if (drawn.get(id) === print) return false;
  drawn.set(id, print);
  $(id).replaceChildren(...present([build?.()]));
  return true;
}

const clear = (...ids) => ids.forEach((id) => draw(id, null));

const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function address(fields) {
  return "#" + new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined && value !== null));
}

/** The present address with these changes. Null drops a field. */
const changed = (fields) => address({ ...state(), ...fields });

function go(target, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", target);
  return render();
}

let toastTimer;

function toast(text) {
  $("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 2500);
}

/** A long name breaks between its words. */
const breakable = (name) => name.split(/(?<=[_.])/).map((word) => [word, h("wbr")]);

const withCode = (message) =>
  message.split(/`([^`]+)`/).map((part, position) => (position % 2 ? h("code", part) : part));

function searchTerms(search = "") {
  return [...search.toLowerCase().matchAll(/"([^"]+)"|([^\s"]+)/g)].map((found) => found[1] ?? found[2]);
}

function marked(text, terms) {
  if (!terms.length) return breakable(text);
  const pattern = new RegExp(`(${terms.map((term) => term.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")).join("|")})`, "i");
  return text.split(pattern).map((part, position) => (position % 2 ? h("mark", part) : part));
}
