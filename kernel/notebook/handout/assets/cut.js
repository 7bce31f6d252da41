
// Cuts a laid-out piece of a slide in two, between lines, rows or blocks.

const HEADINGS = "h1, h2, h3, h4, h5, h6";
// Never cut, unless one alone is taller than a screen.
const UNCUT = `${HEADINGS}, math, mtr, .phrase, tr, thead, summary`;
// Moved whole if that leaves them most of a screen.
const KEPT_WHOLE = ".input, .output, pre, table, p, li, blockquote, .alert";
const TABLE_TOP = "thead, caption";
const KEPT_WITH_NEXT = `${HEADINGS}, summary, ${TABLE_TOP}`;
// The least that a cut leaves of a block, in pixels.
const WIDOW = 90;

function boxOfText(text, from = 0, to = text.length) {
  const range = new Range();
  range.setStart(text, from);
  range.setEnd(text, to);
  return box(range);
}

// The first place, as a node and an offset in it, at which `parent` passes the height `limit`.
function placePast(parent, limit, isWhole) {
  for (let node = parent.firstChild; node; node = node.nextSibling) {
    const isText = node instanceof Text;
    const { top, bottom } = isText ? boxOfText(node) : box(node);
    if (bottom <= limit) continue;
    if (isText) return [node, offsetPast(node, limit)];
    if (top >= limit || !node.firstChild || node.matches(".figure") || isWhole(node)) return [node, 0];
    const blankLine = node.matches("pre") && blankLineAbove(node, limit);
    const place = blankLine || placePast(node, limit, isWhole);
    if (place) return place;
  }
  return null;
}

function offsetPast(text, limit) {
  let [low, high] = [0, text.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (boxOfText(text, 0, middle + 1).bottom > limit) high = middle;
    else low = middle + 1;
  }
  return low;
}

// A listing is best cut at a blank line, if it has one a little above `limit`.
function blankLineAbove(listing, limit) {
  let best = null;
  const walker = document.createTreeWalker(listing, NodeFilter.SHOW_TEXT);
  for (let text; (text = walker.nextNode()); ) {
    for (const { index } of text.data.matchAll(/\n\n/g)) {
      const { bottom } = boxOfText(text, index, index + 1);
      if (bottom > limit - 50) return best;
      if (bottom > limit - 250) best = [text, index + 2];
    }
  }
  return best;
}

// Moves a place out of the elements that it starts, and above those that match `kept`. Null at the very start.
function outermost(part, [node, offset], kept) {
  const isBlank = (it) => it instanceof Text && !it.data.trim() && !it.parentElement.closest("pre");
  while (offset === 0 && node !== part) {
    let before = node.previousSibling;
    while (isBlank(before)) before = before.previousSibling;
    if (before && !before.matches?.(kept) && before.offsetHeight !== 0) break;
    node = before ?? node.parentNode;
  }
  return node === part ? null : [node, offset];
}

// A cell that spans rows is repeated in each, so that no row is read against the wrong columns.
function repeatSpanningCells(table) {
  const rows = [...table.tBodies].flatMap((body) => [...body.rows]);
  if (!table.querySelector(":scope > tbody > tr > [rowspan]")) return;
  const lefts = new Map(rows.flatMap((row) => [...row.cells].map((cell) => [cell, box(cell).left])));
  rows.forEach((row, at) => {
    for (const cell of all(row, ":scope > [rowspan]")) {
      const below = rows.slice(at + 1, at + cell.rowSpan);
      cell.removeAttribute("rowspan");
      for (const other of below) {
        const copy = cell.cloneNode(true);
        lefts.set(copy, lefts.get(cell));
        other.insertBefore(copy, [...other.cells].find((it) => lefts.get(it) > lefts.get(cell)) ?? null);
      }
    }
  });
}

// Takes all from `place` on out of `part`, into copies of the elements that hold the place.
function takeFrom(part, [node, offset]) {
  let first = offset > 0 ? node.splitText(offset) : node;
  let inner = null;
  for (let parent = first.parentNode; ; parent = parent.parentNode) {
    const copy = parent.cloneNode(false);
    copy.removeAttribute("id");
    copy.classList.add("continued");
    if (parent.matches("table") && parent.tHead) copy.append(parent.tHead.cloneNode(true));
    // Without a summary, the browser would supply one.
    if (parent.matches("details")) copy.appendChild(document.createElement("summary")).hidden = true;
    if (parent.matches("tr")) {
      const cell = inner ? (first?.previousElementSibling ?? parent.lastElementChild) : first;
      for (let count = cell.cellIndex; count > 0; count--) copy.insertCell();
    }
    if (inner) copy.append(inner);
    while (first) {
      const next = first.nextSibling;
      copy.append(first);
      first = next;
    }
    if (parent.matches("ol")) copy.start = parent.start + parent.children.length - (inner ? 1 : 0);
    if (parent === part) return copy;
    [inner, first] = [copy, parent.nextSibling];
  }
}

// Leaves in `part` what ends above `limit`, and returns the rest. Null if nothing would be left.
// With `isForced`, only pictures stay whole.
function cutAt(part, limit, room, isForced) {
  all(part, "table").forEach(repeatSpanningCells);
  const isWhole = (element) => {
    const { height } = box(element);
    if (element.matches(UNCUT)) return !isForced || height < room * 0.85;
    return !isForced && element.matches(KEPT_WHOLE) && height < room * 0.85;
  };
  // The room that is left holds the borders and padding of what is cut.
  const line = limit - 20;
  const lines = [Math.min(line, box(part).bottom - WIDOW), line];
  const kept = isForced ? TABLE_TOP : KEPT_WITH_NEXT;
  const place = lines.map((it) => placePast(part, it, isWhole)).map((it) => it && outermost(part, it, kept)).find(Boolean);
  return place ? takeFrom(part, place) : null;
}
