// A list that is shown a page at a time.

/** Only one page is ever in the document, so the length of a list costs nothing. */
function pager(noun, size, draw) {
  let items = [];
  let start = 0;
  const body = html("div", { class: "body" });
  const fill = roving(body);
  const place = html("span", { class: "place", role: "status" });
  // It is never disabled outright, since it would drop the focus.
  const button = (label, text, step) => html("button", {
    "aria-label": label, click: () => items[start + step] != null && turn(start + step),
  }, text);
  const [back, on] = [button("previous page", "‹", -size), button("next page", "›", size)];

  function turn(to) {
    start = to;
    const end = Math.min(start + size, items.length);
    const part = items.length > size ? `${whole(start + 1)}–${whole(end)} of ` : "";
    const text = part + counted(items.length, noun);
    if (place.textContent !== text) place.textContent = text; // or it would be read out again
    back.hidden = on.hidden = !part;
    back.ariaDisabled = !start;
    on.ariaDisabled = end === items.length;
    back.tabIndex = start ? 0 : -1;
    fill(items.length ? draw(items.slice(start, end)) : html("p", { class: "hint" }, "None."));
  }

  function show(list) {
    const isSame = list.length === items.length && list.every((each, at) => each === items[at]);
    items = list;
    turn(isSame ? start : 0);
  }

  return { body, controls: html("span", { class: "pager" }, place, back, on), show };
}
