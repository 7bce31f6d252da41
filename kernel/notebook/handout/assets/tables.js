"use strict";
// Fits tables into a width that cannot scroll: a slide's, or a sheet of paper's.

const box = (node) => node.getBoundingClientRect();
const all = (root, selector) => [...root.querySelectorAll(selector)];

// Wraps what may wrap. Then columns move to further tables below, and last of all words are broken.
function narrowTables(root, right) {
  const isTooWide = (table) => box(table).left + table.scrollWidth > right + 1;
  for (const table of all(root, "table").filter((it) => !it.parentElement.closest("table"))) {
    if (isTooWide(table)) table.classList.add("wrapped");
    if (!isTooWide(table)) continue;
    const bands = bandsOfColumns(table, right - box(table).left);
    table.replaceWith(...bands);
    bands.filter(isTooWide).forEach((band) => band.classList.add("forced"));
  }
}

// The table as several, each of at most `room` and with the first column repeated.
function bandsOfColumns(table, room) {
  const cells = [...table.rows].flatMap((row) => [...row.cells]);
  const sides = new Map(cells.map((cell) => [cell, [box(cell).left, box(cell).right].map(Math.round)]));
  const edges = [...new Set([...sides.values()].map(([left]) => left))].sort((a, b) => a - b);
  const widths = edges.map((left, at) => (edges[at + 1] ?? box(table).left + table.scrollWidth) - left);
  const repeated = widths[0] < room / 3 ? widths[0] : 0;
  const bands = [];
  let used = Infinity;
  const bandOfColumn = widths.map((width) => {
    if (used + width > room - 2) {
      used = bands.length > 0 ? repeated : 0;
      bands.push(table.cloneNode(false));
    }
    used += width;
    return bands.length - 1;
  });
  const columnAt = new Map(edges.map((left, column) => [left, column]));
  const copyInto = (parents, element) => parents.map((it) => it.appendChild(element.cloneNode(false)));
  if (table.caption) bands[0].append(table.caption);
  for (const section of all(table, ":scope > :is(thead, tbody, tfoot)")) {
    const sections = copyInto(bands, section);
    for (const row of section.rows) {
      const rows = copyInto(sections, row);
      for (const cell of row.cells) {
        const [left, right] = sides.get(cell);
        const spans = new Map(repeated && left === edges[0] ? bands.map((_, at) => [at, at && 1]) : []);
        for (let column = columnAt.get(left); edges[column] < right - 1; column++) {
          spans.set(bandOfColumn[column], (spans.get(bandOfColumn[column]) ?? 0) + 1);
        }
        spans.forEach((span, band) => (rows[band].appendChild(cell.cloneNode(true)).colSpan = span));
      }
    }
  }
  return bands;
}

// Shrinks each formula that is too wide, since the rows of a matrix cannot wrap.
function narrowFormulas(root, right) {
  for (const formula of all(root, "math")) {
    const terms = [...formula.children].map(box);
    const left = box(formula.parentElement).left;
    const width = Math.max(...terms.map((it) => it.right)) - Math.min(...terms.map((it) => it.left));
    if (width > right - left) formula.style.zoom = (0.97 * (right - left)) / width;
  }
}
