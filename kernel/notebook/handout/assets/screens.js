
// Lays slides out as screens of 1280 by 720 pixels, on which nothing scrolls and all can be read.

const LEAST_TEXT = 16;
const LARGEST_TEXT = 96;
// A result needs this width to stand beside its code.
const NARROWEST_RESULT = 320;
// How far a figure may reach into each margin, and how much larger than its least it may grow.
const BLEED = 32;
const MOST_GROWTH = 1.5;

class Screens {
  constructor(stage) {
    this.stage = stage;
    this.screens = [];
    // The last heading so far. A screen that has none of its own repeats it.
    this.heading = null;
  }

  addSlide(slide) {
    const parts = all(slide, ":scope > .sheet > *");
    if (parts[0].dataset.role !== "subslide") this.heading = null;
    all(slide, "details").forEach((fold, at) => {
      fold.dataset.fold = `${this.screens.length}.${at}`;
      fold.dataset.open = fold.open;
      fold.open = true;
    });
    this.begin();
    for (const part of parts) {
      if (part.dataset.role === "notes") this.addNotes(part);
      else this.place(part);
    }
    this.end();
  }

  begin() {
    this.screen = document.createElement("section");
    this.screen.className = "slide current";
    this.header = this.screen.appendChild(document.createElement("header"));
    this.sheet = this.screen.appendChild(document.createElement("div"));
    this.sheet.className = "sheet";
    this.stage.append(this.screen);
    this.screens.push(this.screen);
    if (this.heading) this.repeatHeading();
  }

  end() {
    all(this.sheet, "img[data-most]").forEach((picture) => this.grow(picture));
    this.heading = all(this.sheet, HEADINGS).pop() ?? this.heading;
    this.screen.classList.remove("current");
  }

  next() {
    this.end();
    this.begin();
  }

  // The heading that opens a screen becomes its header, if one line holds it. A title stays.
  liftHeading(part) {
    const heading = part.querySelector(".cell > :first-child");
    if (!heading?.matches(HEADINGS)) return;
    const cell = heading.parentElement;
    this.header.replaceChildren(heading);
    if (heading.matches("h1") || !this.fitHeader(heading)) {
      heading.style.fontSize = "";
      cell.prepend(heading);
    } else {
      this.heading = heading;
    }
  }

  repeatHeading() {
    const copy = this.header.appendChild(document.createElement("h2"));
    copy.className = "repeated";
    copy.append(...this.heading.cloneNode(true).childNodes);
    all(copy, "img, br").forEach((it) => it.remove());
    for (let text = copy.textContent.slice(0, 200); !this.fitHeader(copy); ) {
      text = text.slice(0, -5);
      copy.textContent = `${text}…`;
    }
  }

  fitHeader(heading) {
    return [32, 28, 24, 20].some((size) => {
      heading.style.fontSize = `${size}px`;
      boundText(heading);
      return heading.scrollWidth <= heading.clientWidth && box(heading).height <= box(this.header).height;
    });
  }

  addNotes(part) {
    this.sheet.append(part);
    const earlier = part.previousElementSibling;
    if (earlier?.dataset.role === "notes") earlier.append(...part.childNodes);
    if (!part.firstChild) part.remove();
  }

  fits(part) {
    return box(part).bottom <= box(this.sheet).bottom;
  }

  place(whole) {
    this.sheet.append(whole);
    this.prepare(whole);
    const waiting = [whole];
    for (let part; (part = waiting.pop()); ) {
      this.sheet.append(part);
      if (!part.previousElementSibling) this.liftHeading(part);
      if (this.arrange(part)) continue;
      const { top, bottom, height: room } = box(this.sheet);
      const { top: start, height } = box(part);
      const isAlone = start < top + 20;
      // Halving first keeps a very long output from being laid out again for every screen.
      const half = height > 8 * room && cutAt(part, start + height / 2, room, true);
      if (half) {
        waiting.push(half, part);
        continue;
      }
      const isWorthCutting = isAlone || (bottom - start > room / 3 && !this.arrange(part, room));
      part.classList.toggle("small", part.matches(".wide, :has(.input, .output)"));
      const rest = isWorthCutting && (cutAt(part, bottom, room, false) || (isAlone && cutAt(part, bottom, room, true)));
      if (rest && this.fits(part)) {
        waiting.push(rest);
        this.next();
      } else if (rest) {
        waiting.push(rest, part);
      } else if (isAlone) {
        this.squeeze(part);
      } else {
        part.remove();
        waiting.push(part, ...this.takeLastHeading());
        this.next();
      }
    }
  }

  // A cell that is only a heading goes with what follows it.
  takeLastHeading() {
    const last = this.sheet.lastElementChild;
    const isHeading = last?.querySelector(".cell > :only-child")?.matches(HEADINGS);
    if (!isHeading || box(last).top < box(this.sheet).top + 20) return [];
    last.remove();
    return [last];
  }

  // The last resort, for what can neither be cut nor fit.
  squeeze(part) {
    part.classList.add("continued", "bare");
    for (let zoom = 0.95; zoom > 0.01 && !this.fits(part); zoom *= 0.9) part.style.zoom = zoom;
  }

  // Makes `part` legible and narrow enough.
  prepare(part) {
    all(part, ".figure").forEach(showInParts);
    all(part, "figure > img").forEach(sizeBitmap);
    const isCramped = (it) => it.textContent.trim() || box(it).height > box(this.sheet).height / 2;
    all(part, "[style*='height']:not(img)").filter(isCramped).forEach((it) => (it.style.height = "auto"));
    const { left, right } = box(this.sheet);
    part.classList.add("small");
    boundText(part);
    part.classList.remove("small");
    part.classList.add("unwrapped");
    // Figures may reach into the margins.
    const isWide = () => {
      part.classList.add("without-figures");
      const excess = part.scrollWidth - part.clientWidth;
      part.classList.remove("without-figures");
      return excess > 1;
    };
    const startsOutside = (element) => box(element).width > 0 && box(element).left < left - 1;
    if (isWide()) part.classList.add("wide", "small");
    part.classList.remove("unwrapped");
    narrowTables(part, right);
    narrowFormulas(part, right);
    if (isWide() || all(part, "[style]").some(startsOutside)) part.classList.add("plain");
    for (const figure of all(part, ".figure:not(table *)")) {
      const { width, left: from, right: to } = box(figure.firstChild);
      const start = Math.max(left - BLEED, Math.min(from, (left + right - width) / 2));
      if (to > right) figure.firstChild.style.marginLeft = `${start - from}px`;
    }
  }

  // Tries each layout of `part`, best first, and keeps the first that fits where it is, or in `room`.
  arrange(part, room) {
    const [code, results] = [".input", ".results"].map((it) => part.querySelector(`.cell > ${it}`));
    const fits = () => (room ? box(part).height <= room : this.fits(part));
    const sizes = part.matches(".wide") ? [true] : [false, true];
    const tryEach = (test) => sizes.some((isSmall) => (part.classList.toggle("small", isSmall), test()));
    // One line above a figure costs it less than a column beside it.
    const mayBeBeside = code && results && (code.textContent.includes("\n") || !results.querySelector("img"));
    const stacked = box(part).height;
    const isBeside = () =>
      results.clientWidth >= NARROWEST_RESULT && results.scrollWidth <= results.clientWidth && box(part).height <= stacked && fits();
    part.classList.toggle("beside", Boolean(mayBeBeside));
    const isPlaced = mayBeBeside && tryEach(isBeside);
    part.classList.toggle("beside", Boolean(isPlaced && !room));
    return isPlaced || tryEach(fits);
  }

  // Lets a figure take the room that is left.
  grow(picture) {
    const last = all(this.sheet, ":scope > :not([data-role='notes'])").pop();
    let least = parseFloat(picture.style.width);
    let most = Math.min(picture.dataset.most, picture.closest("figure, .cell").clientWidth);
    if (most <= least || !picture.closest("figure")) return;
    while (most - least > 4) {
      const width = (least + most) / 2;
      picture.style.width = `${width}px`;
      if (this.fits(last)) least = width;
      else most = width;
    }
    picture.style.width = `${least}px`;
  }
}

function boundText(root) {
  const sizes = all(root, "*").map((element) => [element, parseFloat(getComputedStyle(element).fontSize)]);
  for (const [element, size] of sizes) {
    const bounded = Math.min(Math.max(size, LEAST_TEXT), LARGEST_TEXT);
    if (bounded !== size) element.style.setProperty("font-size", `${bounded}px`, "important");
  }
}

// Replaces a figure by the parts that were worked out for it, each at the least readable size.
function showInParts(figure) {
  const whole = figure.firstChild;
  const parts = figure.dataset.parts.split(",");
  const sizes = parts.map((part) => part.split(" ").slice(2).map(Number));
  const least = Number(figure.dataset.scale);
  // Parts share one scale, so that lengths in them can be compared.
  const shared = Math.min(least * MOST_GROWTH, ...sizes.flatMap(([width, height]) => [1200 / width, 600 / height]));
  const scale = parts.length > 1 ? Math.max(least, shared) : least;
  const pieces = parts.map((part, at) => {
    const [width, height] = sizes[at];
    const picture = whole.cloneNode();
    if (part !== `0 0 ${figure.dataset.size}`) picture.src = cropped(whole.src, figure.dataset.size, part);
    picture.style.cssText = `width:${width * scale}px;aspect-ratio:${width}/${height}`;
    const piece = figure.cloneNode(false);
    if (parts.length > 1) piece.dataset.note = `Figure, part ${at + 1} of ${parts.length}`;
    else picture.dataset.most = width * scale * MOST_GROWTH;
    piece.append(picture);
    return piece;
  });
  figure.replaceWith(...pieces);
}

// The address of the area `part` of the SVG at `address`.
function cropped(address, size, part) {
  const bytes = Uint8Array.from(atob(address.split(",")[1]), (letter) => letter.charCodeAt(0));
  const svg = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml").documentElement;
  size.split(" ").forEach((length, at) => svg.setAttribute(["width", "height"][at], length));
  const [, , width, height] = part.split(" ");
  const frame = `<svg xmlns="${svg.namespaceURI}" width="${width}" height="${height}" viewBox="${part}">`;
  const text = new TextEncoder().encode(`${frame}${new XMLSerializer().serializeToString(svg)}</svg>`);
  return `data:image/svg+xml;base64,${btoa(Array.from(text, (byte) => String.fromCharCode(byte)).join(""))}`;
}

// A picture with no text to measure is taken to have labels of about 13 pixels.
function sizeBitmap(picture) {
  const natural = Number(picture.getAttribute("width")) || picture.naturalWidth || 600;
  const most = Math.min(natural * 2, box(picture.parentElement).width, (600 * picture.naturalWidth) / picture.naturalHeight || Infinity);
  picture.style.width = `${Math.min(natural * 1.25, most)}px`;
  picture.dataset.most = most;
}
