// The page has the sections that its report has data for.

const skip = html("button", { class: "skip", click: () => reveal("findings") }, "Skip to the findings");
document.querySelector("header").prepend(skip);
document.querySelector("main").before(filterBar());
document.getElementById("plain").replaceWith(...present([
  columns.length > 0 && kinds.length > 0 && gridSection(),
  anyHas(layers, "sensitivity") && sensitivitySection(),
  anyHas(tensors, "range") && rangeSection(),
  data.narrow && anyHas(tensors, "peak") && narrowSection(aboutTensor),
  anyHas(tensors, "decibels") && noiseSection(),
  findingSection(),
  anyHas(tensors, "histogram") && histogramSection(),
  resultSection(),
]));
readAddress();
addEventListener("hashchange", readAddress);
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  // A phone's height changes as it scrolls.
  if (drawnWidth !== innerWidth) redraw();
  drawnWidth = innerWidth;
});
