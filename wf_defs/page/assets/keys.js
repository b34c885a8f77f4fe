// The keyboard. A key that is pressed while the page is busy waits, and then does what it would have done.

const typedAhead = [];
let actsDone = Promise.resolve();
let actsOpen = 0;

/** Each act waits for the one before, and for what that has drawn. */
function inTurn(act) {
  actsOpen++;
  actsDone = actsDone
    .then(act)
    .catch((error) => {
      typedAhead.length = 0;
      toast(error.message);
    })
    .then(async () => {
      for (let awaited; awaited !== rendering; ) await (awaited = rendering);
      actsOpen--;
      while (!actsOpen && typedAhead.length) replay(typedAhead.shift());
    });
}

const isOpen = () => !$("drawer").hidden;
const isField = (node) => node.matches("input, textarea, select");

/** What the key does where the focus is now. Nothing, if that is the browser's to do. */
function actOf({ key, shiftKey, repeat }) {
  const focused = document.activeElement;
  if (isField(focused)) {
    if (key === "Escape") return () => focused.blur();
    return key === "Enter" && !shiftKey && !repeat && focused.closest(".review") && reviewKeys.c;
  }
  const own = { j: () => moveBy(1), k: () => moveBy(-1), "/": () => $("search").focus(), Escape: closeRow };
  // A key that is held down confirms nothing.
  return own[key] ?? (isOpen() && !repeat && reviewKeys[key]);
}

function replay(event) {
  const [act, field, { key }] = [actOf(event), document.activeElement, event];
  if (act) return inTurn(act);
  if (key === "Tab") {
    const controls = [...document.querySelectorAll(".review :is(input, textarea, button)")];
    const next = controls[controls.indexOf(field) + (event.shiftKey ? -1 : 1)];
    next?.focus();
    return next?.matches("input") && next.select();
  }
  if (field.matches("button") && [" ", "Enter"].includes(key)) return field.click();
  if (!field.setRangeText) return;
  const [start, end] = [field.selectionStart, field.selectionEnd];
  if (key === "Backspace") field.setRangeText("", start === end ? Math.max(start - 1, 0) : start, end, "end");
  else if (key === "Enter" || [...key].length === 1) field.setRangeText(key === "Enter" ? "\n" : key, start, end, "end");
  field.dispatchEvent(new Event("input"));
}

function onKey(event) {
  const isCommand = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isCommand || event.isComposing || /^F\d/.test(event.key)) return;
  const act = !actsOpen && actOf(event);
  if (actsOpen || act) event.preventDefault();
  if (act) inTurn(act);
  else if (actsOpen && !event.repeat) typedAhead.push(event);
}
