"use strict";
const slides = [...document.querySelectorAll(".slide")];
const fragmentsOf = (slide) => [...slide.querySelectorAll('[data-role="fragment"]:not(:first-child)')];
// Text is not shrunk below this to fit; a taller slide scrolls instead.
const SMALLEST_ZOOM = 0.7;
let current = 0;
let revealed = 0;

function fit() {
  const slide = slides[current];
  const sheet = slide.firstElementChild;
  const overflows = () => slide.scrollHeight > slide.clientHeight;
  const parts = [...sheet.querySelectorAll(".waiting")];
  parts.forEach((part) => part.classList.remove("waiting"));
  sheet.style.zoom = 1;
  for (let zoom = 0.95; zoom > SMALLEST_ZOOM - 0.01 && overflows(); zoom -= 0.05) {
    sheet.style.zoom = zoom;
  }
  parts.forEach((part) => part.classList.add("waiting"));
}

// Shows the first `count` fragments. A cell with no role appears with the fragment above it.
function reveal(count) {
  const fragments = fragmentsOf(slides[current]);
  revealed = Math.min(count, fragments.length);
  let waiting = false;
  for (const part of slides[current].firstElementChild.children) {
    waiting ||= part === fragments[revealed];
    part.classList.toggle("waiting", waiting);
  }
}

function show(index, count = 0) {
  current = Math.max(0, Math.min(index, slides.length - 1));
  slides.forEach((slide, at) => slide.classList.toggle("current", at === current));
  reveal(count);
  fit();
  slides[current].scrollTop = count ? slides[current].scrollHeight : 0;
  document.querySelector(".position").textContent = `${current + 1} / ${slides.length}`;
  document.querySelector(".keys").hidden = current > 0;
  history.replaceState(null, "", `#${current + 1}`);
}

function forward() {
  const slide = slides[current];
  const fragments = fragmentsOf(slide);
  if (slide.scrollHeight - slide.scrollTop - slide.clientHeight > slide.clientHeight * 0.06) {
    slide.scrollBy(0, slide.clientHeight * 0.8);
  } else if (revealed < fragments.length) {
    reveal(revealed + 1);
    fragments[revealed - 1].scrollIntoView({ block: "nearest" });
  } else if (current + 1 < slides.length) {
    show(current + 1);
  }
}

function back() {
  if (revealed > 0) {
    reveal(revealed - 1);
  } else if (slides[current].scrollTop > 0) {
    slides[current].scrollTop = 0;
  } else if (current > 0) {
    show(current - 1, Infinity);
  }
}

// An address ends in a slide's number, or in the anchor of a heading or a cell.
function followAddress() {
  const name = decodeURIComponent(location.hash.slice(1));
  const holder = slides.indexOf(document.getElementById(name)?.closest(".slide"));
  show(holder >= 0 ? holder : (parseInt(name, 10) || 1) - 1);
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
  End: () => show(slides.length - 1, Infinity),
  n: () => document.body.classList.toggle("with-notes"),
  f: () => (document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen()),
};

if (slides.length > 0) {
  document.body.classList.add("presenting");
  addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      action();
    }
  });
  addEventListener("hashchange", followAddress);
  addEventListener("resize", fit);
  addEventListener("load", fit);
  followAddress();
}
