// What a reader sees in the browser. It knows nothing of how the pages are made.

function* visibleTexts(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let text; (text = walker.nextNode()); ) {
    const range = new Range();
    range.selectNode(text);
    const isFolded = text.parentElement.matches("details:not([open])");
    if (text.data.trim() && !isFolded && text.parentElement.checkVisibility()) {
      yield { text: text.data, element: text.parentElement, area: range.getBoundingClientRect() };
    }
  }
}

const visibleImages = () => [...document.images].filter((image) => image.checkVisibility());

// Each label that an SVG picture shows whole, with its size on the screen.
function labelsOf(image) {
  if (!image.src.startsWith("data:image/svg")) return [];
  const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (letter) => letter.charCodeAt(0));
  const source = new DOMParser().parseFromString(new TextDecoder().decode(bytes), "image/svg+xml");
  const host = document.documentElement.appendChild(document.createElement("div"));
  host.style.cssText = "all: initial; position: fixed; top: 0; left: 0";
  const svg = host.attachShadow({ mode: "open" }).appendChild(source.documentElement);
  const [frame, shown] = [svg, image].map((it) => it.getBoundingClientRect());
  const scale = Math.min(shown.width / frame.width, shown.height / frame.height);
  const labels = [...svg.querySelectorAll("text")].filter((label) => isInside(label.getBoundingClientRect(), frame, 2));
  const sizes = labels.map((label) => {
    const { c, d } = label.getScreenCTM();
    const size = parseFloat(getComputedStyle(label).fontSize) * Math.hypot(c, d) * scale;
    return { text: label.textContent.trim(), size };
  });
  host.remove();
  return sizes;
}

function isInside(inner, outer, slack) {
  const starts = ["left", "top"].every((side) => inner[side] >= outer[side] - slack);
  return starts && ["right", "bottom"].every((side) => inner[side] <= outer[side] + slack);
}

// The elements that hide part of their contents to the side.
function scrollers() {
  const hides = (it) => it.scrollWidth > it.clientWidth + 1 && getComputedStyle(it).overflowX !== "visible";
  return [...document.querySelectorAll("body *")].filter(hides);
}

// Presses the forward key until nothing changes, and describes each screen on the way.
function walk() {
  const screens = [];
  for (let last; ; dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }))) {
    const slide = document.querySelector(".current");
    const address = document.querySelector(".position").textContent;
    const state = address + " " + slide.querySelectorAll(".waiting").length;
    if (state === last) return screens;
    last = state;
    const room = new DOMRect(0, 0, innerWidth, document.querySelector(".position").getBoundingClientRect().top);
    const texts = [...visibleTexts(slide)];
    const images = visibleImages().map((image) => ({ text: "a picture", area: image.getBoundingClientRect() }));
    const labels = visibleImages().flatMap(labelsOf);
    const sizeOf = (element) => parseFloat(getComputedStyle(element).fontSize) * element.currentCSSZoom;
    const sizes = [...visibleTexts(document.body)].map(({ text, element }) => ({ text, size: sizeOf(element) }));
    screens.push({
      address,
      heading: slide.querySelector("h1, h2, h3")?.textContent,
      text: texts.map((it) => it.text).join(""),
      labels: labels.map((it) => it.text),
      faults: [
        ...[...texts, ...images].filter((it) => !isInside(it.area, room, 0.5)).map((it) => `off the screen: ${it.text}`),
        ...[...sizes, ...labels].filter((it) => it.size < 16).map((it) => `${it.size} px: ${it.text}`),
        ...scrollers().map((it) => `scrolls: ${it.textContent}`),
        ...(slide.scrollHeight > slide.clientHeight ? ["too tall"] : []),
        ...(slide.lastElementChild.innerText.trim() || images.length || slide.querySelector(".waiting") ? [] : ["empty"]),
      ],
    });
  }
}

// The contrast ratio, as WCAG defines it, of each visible text against the boxes behind it.
function contrasts() {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (it) => (it / 255 <= 0.04045 ? it / 255 / 12.92 : ((it / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  return [...visibleTexts(document.body)].map(({ text, element }) => {
    const grounds = [];
    for (let it = element; it; it = it.parentElement) grounds.unshift(getComputedStyle(it).backgroundColor);
    const ratio = luminance([...grounds, getComputedStyle(element).webkitTextFillColor]) / luminance(grounds);
    return [text, Math.max(ratio, 1 / ratio)];
  });
}

// Rendered Markdown as a reader takes it in: its blocks, words, links and the signs of its formulas.
function reading(root) {
  const blocks = "h1, h2, h3, h4, p, li, th, td, pre, blockquote, em, strong, del, code, sub, b, .alert";
  const shapes = "mfrac, msqrt, mroot, menclose, mtr:not(:only-child), mlabeledtr:not(:only-child)";
  const read = (node) => {
    if (node instanceof Text) return node.data;
    if (!(node instanceof Element) || node.matches(".jp-InternalAnchorLink, mphantom")) return "";
    if (node.matches("mjx-container")) return read(node.querySelector("math"));
    const children = [...node.childNodes];
    // MathML 3 puts a row's number first.
    if (node.matches("mlabeledtr")) children.push(children.shift());
    const inside = children.map(read).join("");
    if (node.matches("math")) {
      // Unicode has each bar twice, and the two libraries choose differently.
      const signs = inside.normalize("NFKD").replace(/[\s\u2061-\u2064\u200b]/g, "").replaceAll("∣", "|").replaceAll("∥", "‖");
      return signs && `⟨${node.getAttribute("display") === "block" ? "display" : "inline"} ${signs}⟩`;
    }
    if (node.matches(shapes)) return `${node.localName.replace("labeled", "")}{${inside}}`;
    if (node.matches("a[href]")) return `[${inside}](${node.getAttribute("href")})`;
    return node.matches(blocks) ? ` <${node.localName}> ${inside} </> ` : inside;
  };
  return read(root).replace(/\s+/g, " ").replaceAll("<p> </>", "").replace(/ +/g, " ").trim();
}

Object.assign(window, { visibleImages, labelsOf, scrollers, walk, contrasts, reading });
