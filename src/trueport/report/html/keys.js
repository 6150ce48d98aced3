// The keyboard. A table or a chart is one stop of Tab, and other keys move within it.

const keyHint = (text) => html("p", { class: "keys" }, text);

/** `actions` is a Map by key. The browser keeps its own shortcuts. */
const onKeys = (actions) => (event) => {
  if (!actions.has(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  actions.get(event.key)(event.target);
};

/** Brings a section into view, and lets Tab go on from there. */
function reveal(id) {
  const node = document.getElementById(id);
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "nearest" });
}

/** Returns the function that refills `body`, which keeps the place among its rows' buttons. */
function roving(body) {
  const ROW = "tbody tr, .cards figure";
  let [buttons, current] = [[], null];

  function settle(button) {
    if (current) current.tabIndex = -1;
    current = button;
    if (current) current.tabIndex = 0;
  }

  const column = (button) => button.closest("td, th")?.cellIndex ?? 0;
  const along = (step) => (from) => buttons[buttons.indexOf(from) + step]?.focus();
  const toRow = (sibling) => (from) => {
    const far = (button) => Math.abs(column(button) - column(from));
    const others = [...(from.closest(ROW)[sibling]?.querySelectorAll("button") ?? [])];
    others.sort((a, b) => far(a) - far(b))[0]?.focus();
  };
  const move = onKeys(new Map([
    ["ArrowLeft", along(-1)],
    ["ArrowRight", along(1)],
    ["ArrowUp", toRow("previousElementSibling")],
    ["ArrowDown", toRow("nextElementSibling")],
    ["Home", () => buttons[0].focus()],
    ["End", () => buttons.at(-1).focus()],
  ]));
  filled(body, {
    keydown: (event) => buttons.includes(event.target) && move(event),
    focusin: (event) => buttons.includes(event.target) && settle(event.target),
  }, []);

  return (...children) => {
    const [hadFocus, place] = [document.activeElement === current, buttons.indexOf(current)];
    refill(body, children);
    buttons = [...body.querySelectorAll(`:is(${ROW}) button`)];
    for (const each of buttons) each.tabIndex = -1;
    const isSame = (each) => each && each.title === current?.title;
    settle([buttons[place], ...buttons].find(isSame) ?? buttons[0]);
    if (hadFocus) current?.focus({ preventScroll: true });
    if (buttons.length > 1) body.append(keyHint("Arrow keys move, and Enter chooses."));
  };
}
