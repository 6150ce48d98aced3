// The page has the sections that its report has data for.

const main = document.querySelector("main");
main.before(filterBar());
refill(main,
  columns.length > 0 && kinds.length > 0 && gridSection(),
  anyHas(layers, "sensitivity") && sensitivitySection(),
  anyHas(tensors, "range") && rangeSection(),
  anyHas(tensors, "decibels") && noiseSection(),
  findingSection(),
  anyHas(tensors, "histogram") && histogramSection(),
  resultSection());
readAddress();
addEventListener("hashchange", readAddress);
addEventListener("resize", redraw);
