
// Turns the screens. In a window too narrow for them, the slides stay one page that scrolls.

const stage = document.querySelector(".stage");
const isWideEnough = matchMedia("(min-width: 701px)");
let screens = [];
let current = 0;
let revealed = 0;

const partsOf = (screen) => [...screen.lastElementChild.children];
const fragmentsOf = (screen) => partsOf(screen).filter((part, at) => at > 0 && part.dataset.role === "fragment");

function layOut() {
  const slides = all(document, "body > .slide");
  if (!isWideEnough.matches || slides.length === 0) return;
  slides.forEach((slide) => slide.remove());
  document.body.classList.add("presenting");
  const layout = new Screens(stage);
  slides.forEach((slide) => layout.addSlide(slide));
  screens = layout.screens;
  all(stage, "details").forEach((fold) => (fold.open = fold.dataset.open === "true"));
  scale();
  followAddress();
}

function scale() {
  if (screens.length > 0) stage.style.setProperty("--scale", Math.min(innerWidth / 1280, innerHeight / 720));
}

// Shows the first `count` fragments. A cell with no role appears with the fragment above it.
function reveal(count) {
  const fragments = fragmentsOf(screens[current]);
  revealed = Math.min(count, fragments.length);
  let waiting = false;
  for (const part of partsOf(screens[current])) {
    waiting ||= part === fragments[revealed];
    part.classList.toggle("waiting", waiting);
  }
  const notes = all(screens[current], ".sheet > :not(.waiting) [data-note]").map((it) => it.dataset.note);
  document.querySelector(".note").textContent = notes.join(" · ");
}

function show(index, count = 0) {
  screens[current].classList.remove("current");
  current = Math.max(0, Math.min(index, screens.length - 1));
  screens[current].classList.add("current");
  reveal(count);
  document.querySelector(".position").textContent = `${current + 1} / ${screens.length}`;
  document.querySelector(".keys").hidden = current > 0;
  document.querySelector(".decks").hidden = neighbour(1) !== undefined;
  history.replaceState(null, "", `#${current + 1}`);
}

// The next screen in a direction, past those that hold only the rest of a closed fold.
function neighbour(step) {
  const isFolded = (part) => part.querySelector(":scope > .cell > .continued:only-child:not([open])")?.matches("details");
  let index = current + step;
  while (screens[index]?.querySelector("details") && partsOf(screens[index]).every(isFolded)) index += step;
  return screens[index] && index;
}

function forward() {
  if (revealed < fragmentsOf(screens[current]).length) reveal(revealed + 1);
  else if (neighbour(1) !== undefined) show(neighbour(1));
}

function back() {
  if (revealed > 0) reveal(revealed - 1);
  else if (neighbour(-1) !== undefined) show(neighbour(-1), Infinity);
}

// An address ends in a screen's number, or in the anchor of a heading or a cell.
function followAddress() {
  if (screens.length === 0) return;
  const name = location.hash.slice(1);
  const target = document.querySelector(":target") ?? all(stage, "[id]").find((it) => encodeURI(it.id) === name || it.id === name);
  const holder = screens.indexOf(target?.closest(".slide"));
  if (holder >= 0) show(holder, Infinity);
  else show((parseInt(name, 10) || 1) - 1);
}

const actions = {
  ArrowRight: forward,
  ArrowDown: forward,
  PageDown: forward,
  " ": forward,
  ArrowLeft: back,
  ArrowUp: back,
  PageUp: back,
  Home: () => show(0),
  End: () => show(screens.length - 1, Infinity),
  n: () => document.body.classList.toggle("with-notes"),
  f: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
};

addEventListener("keydown", (event) => {
  const action = actions[event.key] ?? actions[event.key.toLowerCase()];
  if (action && screens.length > 0 && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    action();
  }
});
stage.addEventListener("pointerup", (event) => {
  if (event.pointerType === "touch" && !event.target.closest("a, summary")) {
    (event.clientX > innerWidth / 3 ? forward : back)();
  }
});
// A fold that was cut opens on all its screens at once.
stage.addEventListener("click", ({ target }) => {
  const fold = target.closest("summary")?.parentElement;
  if (fold) all(stage, `.continued[data-fold="${fold.dataset.fold}"]`).forEach((rest) => (rest.open = !fold.open));
});
addEventListener("hashchange", followAddress);
addEventListener("resize", scale);
// Pictures have their sizes only now.
addEventListener("load", () => {
  layOut();
  isWideEnough.addEventListener("change", layOut);
});
