
addEventListener("load", () => {
  const main = document.querySelector("main");
  // Paper cannot be clicked open. A cell's own folds stay out of print.
  all(main, "details:not(.fold)").forEach((details) => (details.open = true));
  narrowTables(main, box(main).right);
  narrowFormulas(main, box(main).right);
});
