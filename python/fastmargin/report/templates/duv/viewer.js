"use strict";
// The SVG's units are slide pixels, so panning and zooming only move its viewBox.
const view = document.getElementById("view");
const { scale, patches } = JSON.parse(view.dataset.viewer);
const box = view.viewBox.baseVal;
const whole = [0, 0, box.width, box.height];
const side = Math.max(box.width, box.height);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const zoom = () => view.getScreenCTM().a; // screen pixels per slide pixel
const under = (event) =>
  new DOMPoint(event.clientX, event.clientY).matrixTransform(view.getScreenCTM().inverse());

function show(x, y, width, height) {
  // The middle of the view stays on the slide.
  x = clamp(x, -width / 2, whole[2] - width / 2);
  y = clamp(y, -height / 2, whole[3] - height / 2);
  view.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);

  const [length, caption] = scale.findLast(([px]) => px * zoom() <= 180) ?? scale[0];
  const bar = document.getElementById("scale");
  bar.style.width = `${length * zoom()}px`;
  bar.textContent = caption;
  view.querySelector(".foci").setAttribute("font-size", 16 / zoom());
  if (patches.length) view.style.setProperty("--thin", clamp((patches[0][2] * zoom()) / 40, 0.25, 1));
}

function pan(dx, dy) {
  show(box.x + dx / zoom(), box.y + dy / zoom(), box.width, box.height);
}

function magnify(factor, at = { x: box.x + box.width / 2, y: box.y + box.height / 2 }) {
  const span = Math.max(box.width, box.height);
  const by = clamp(span / factor, 100, 2 * side) / span;
  show(at.x - (at.x - box.x) * by, at.y - (at.y - box.y) * by, box.width * by, box.height * by);
}

function describe({ x, y }) {
  if (x < 0 || y < 0 || x >= whole[2] || y >= whole[3]) return "";
  const patch = patches.find(([left, top, w, h]) => x >= left && x < left + w && y >= top && y < top + h);
  const what = patch ? `probability ${patch[4]}, importance ${patch[5]}` : "not classified";
  return `x ${Math.floor(x)}, y ${Math.floor(y)}: ${what}`;
}

let held = null; // the slide point under the pointer that is dragging
view.addEventListener("pointerdown", (event) => {
  if (!event.isPrimary || event.button !== 0) return;
  held = under(event);
  view.setPointerCapture(event.pointerId);
});
view.addEventListener("lostpointercapture", () => (held = null));
view.addEventListener("pointermove", (event) => {
  if (!event.isPrimary) return;
  const point = under(event);
  if (held) show(box.x + held.x - point.x, box.y + held.y - point.y, box.width, box.height);
  document.getElementById("readout").textContent = describe(held ?? point);
});
view.addEventListener("wheel", (event) => {
  event.preventDefault();
  magnify(Math.exp(-clamp(event.deltaY, -200, 200) / 400), under(event));
});

const keys = {
  ArrowLeft: () => pan(-80, 0),
  ArrowRight: () => pan(80, 0),
  ArrowUp: () => pan(0, -80),
  ArrowDown: () => pan(0, 80),
  "+": () => magnify(1.5),
  "-": () => magnify(1 / 1.5),
  0: () => show(...whole),
};
view.addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
});
for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["fit", "0"]]) {
  document.getElementById(id).addEventListener("click", keys[key]);
}

for (const button of document.querySelectorAll("#foci button")) {
  button.addEventListener("click", () => {
    document.querySelector("#foci .chosen").classList.remove("chosen");
    button.classList.add("chosen");
    const [x, y, width, height] = button.dataset.box.split(" ").map(Number);
    const margin = patches[0][2];
    show(x - margin, y - margin, width + 2 * margin, height + 2 * margin);
    view.scrollIntoView({ block: "nearest" });
  });
}

new ResizeObserver(() => pan(0, 0)).observe(view.parentElement);
show(...whole);
