// Draws the diagrams, and lets the reader pan, zoom, unfold and select.
"use strict";

const MARGIN = 48;
const FRAME = { padding: 20, heading: 46, caption: 22 };
const ZOOM = { least: 0.08, most: 2 };

const isPort = (box) => box.kind === "input" || box.kind === "output";

function captions(box) {
  if (box.kind === "copy") return [`${formatBytes(box.bytes)} ${box.label}`, box.type];
  if (box.bodies.length === 0) return [box.label, box.type];
  const inside = sum(box.bodies, (body) => body.boxes.filter((inner) => !isPort(inner)).length);
  return [box.label, `${countOf(inside, "step")}, ${box.type}`];
}

/** From the row above, through the gap, to the box or along the trunk. */
function arrowPath(from, to) {
  const sideways = Math.max(-0.3 * to.width, Math.min(0.3 * to.width, (from.x - to.x) / 5));
  const [x0, x1] = [from.x, to.x + sideways].map((x) => Math.round(x));
  const [y0, y1, end] = [from.bottom, to.top, to.y].map((y) => Math.round(y));
  const [start, middle] = [Math.round(from.y + from.height), (y0 + y1) >> 1];
  const head = to.box ? "m-3.5-5l3.5 5l3.5-5" : "";
  return `M${x0} ${start}V${y0}C${x0} ${middle} ${x1} ${middle} ${x1} ${y1 - 3}V${end}${head}`;
}

class Graph {
  #viewport = byId("viewport");
  #drawing = byId("drawing");
  #unfolded = new Set();
  #cards = new Map();
  #arrows = new Map(); // by the box that they leave
  #size = { width: 0, height: 0 };
  #scale = 1;
  #selected = null;
  #onSelect;

  constructor(onSelect) {
    this.#onSelect = onSelect;
    this.#draw();
    this.#listen();
    this.zoom(Math.max(0.6, Math.min(1, this.#viewport.clientWidth / this.#size.width)));
    const first = model.boxes.find((box) => box.kind === "input" && box.readers.length > 0);
    if (first) this.#cards.get(first).scrollIntoView({ block: "nearest", inline: "center" });
  }

  get anyFolded() {
    return allBoxes.some((box) => box.bodies.length > 0 && !this.#unfolded.has(box));
  }

  unfoldAll(unfolded) {
    this.#unfolded = new Set(unfolded ? allBoxes.filter((box) => box.bodies.length > 0) : []);
    this.#keepInPlace(model.boxes[0], () => this.#draw());
  }

  /** Unfolds what hides the box, and brings it into view. */
  show(box) {
    const before = this.#unfolded.size;
    for (let holder = box.holder; holder; holder = holder.holder) this.#unfolded.add(holder);
    if (this.#unfolded.size > before) this.#draw();
    if (this.#scale < 0.6) this.zoom(1);
    this.#cards.get(box).scrollIntoView({ block: "center", inline: "center" });
    this.#select(box);
  }

  /** Keeps the point (x, y) of the viewport where it is. */
  zoom(scale, x = this.#viewport.clientWidth / 2, y = 0) {
    const corner = () => this.#drawing.getBoundingClientRect();
    const { left, top } = this.#viewport.getBoundingClientRect();
    const fixed = [(left + x - corner().left) / this.#scale, (top + y - corner().top) / this.#scale];
    this.#scale = Math.max(ZOOM.least, Math.min(ZOOM.most, scale));
    this.#resize();
    this.#viewport.scrollBy(
      corner().left + fixed[0] * this.#scale - left - x,
      corner().top + fixed[1] * this.#scale - top - y,
    );
  }

  zoomBy(factor) {
    this.zoom(this.#scale * factor, this.#viewport.clientWidth / 2, this.#viewport.clientHeight / 2);
  }

  fit() {
    const { clientWidth, clientHeight } = this.#viewport;
    this.zoom(Math.min(1, clientWidth / this.#size.width, clientHeight / this.#size.height));
  }

  #resize() {
    this.#drawing.style.transform = `scale(${this.#scale})`;
    byId("extent").style.width = `${Math.floor(this.#size.width * this.#scale)}px`;
    byId("extent").style.height = `${Math.floor(this.#size.height * this.#scale)}px`;
  }

  #keepInPlace(box, change) {
    const place = () => this.#cards.get(box).getBoundingClientRect();
    const before = place();
    change();
    const after = place();
    const sideways = after.left + after.right - before.left - before.right;
    this.#viewport.scrollBy(sideways / 2, after.top - before.top);
  }

  #toggle(box) {
    if (!this.#unfolded.delete(box)) this.#unfolded.add(box);
    this.#keepInPlace(box, () => this.#draw());
    this.#cards.get(box).focus({ preventScroll: true });
  }

  #select(box) {
    this.#highlight(false);
    this.#selected = box;
    this.#highlight(true);
    this.#onSelect(box);
  }

  #highlight(on) {
    const box = this.#selected;
    if (!this.#cards.has(box)) return;
    this.#cards.get(box).classList.toggle("selected", on);
    for (const other of [...box.reads, ...box.readers]) this.#cards.get(other).classList.toggle("near", on);
    for (const other of [box, ...box.reads]) this.#arrows.get(other)?.classList.toggle("near", on);
  }

  #draw() {
    this.#cards.clear();
    this.#arrows.clear();
    const { sheet, width, height } = this.#drawDiagram(model);
    Object.assign(sheet.style, { left: `${MARGIN}px`, top: `${MARGIN}px` });
    this.#drawing.replaceChildren(sheet);
    this.#size = { width: width + 2 * MARGIN, height: height + 2 * MARGIN };
    this.#resize();
    this.#highlight(true);
    byId("expand").textContent = this.anyFolded ? "Expand all" : "Fold all";
  }

  #drawDiagram(diagram) {
    const { spots, distant, width, height } = layOut(diagram.boxes, (box) => this.#drawBox(box));
    const paths = new Map();
    const arrows = shape("svg", { width: Math.max(1, width), height: Math.max(1, height) });
    const sheet = element("div.sheet", arrows);
    for (const spot of spots) {
      const segments = spot.below.map((lower) => arrowPath(spot, lower)).join("");
      paths.set(spot.source, (paths.get(spot.source) ?? "") + segments);
      if (!spot.box) continue;
      const [left, top] = [spot.x - spot.width / 2, spot.y].map(Math.round);
      spot.drawn.style.cssText += `left:${left}px;top:${top}px;width:${spot.width}px;height:${spot.height}px`;
      sheet.append(spot.drawn);
    }
    for (const [box, d] of paths) {
      if (d) this.#arrows.set(box, arrows.appendChild(shape("path", { d })));
    }
    for (const reader of new Set(distant.map((arrow) => arrow.reader))) {
      const mark = element("span.distant", "↑");
      mark.title = "It also reads from far above; select it to see what";
      this.#cards.get(reader.box).append(mark);
    }
    return { sheet, width, height };
  }

  #drawBox(box) {
    const [title, subtitle] = captions(box);
    const unfolded = this.#unfolded.has(box);
    const heading = element(
      "span.title",
      box.bodies.length > 0 && element("span.fold", unfolded ? "−" : "+"),
      element("span.label", title),
      box.calls > 1 && element("span.times", `×${box.calls}`),
    );
    const activate = () => {
      if (box.bodies.length > 0) this.#toggle(box);
      this.#select(box);
    };
    const card = button(`.card.${box.kind}`, activate, heading, element("span.type", subtitle));
    if (box.bodies.length > 0) card.setAttribute("aria-expanded", unfolded);
    this.#cards.set(box, colour(card, box));
    const extra = box.bodies.length > 0 ? 64 : box.calls > 1 ? 40 : 0;
    const width = Math.round(Math.min(270, 30 + Math.max(7.3 * title.length + extra, 6.7 * subtitle.length)));
    return unfolded ? this.#drawFrame(box, card, width) : { drawn: card, width, height: 42 };
  }

  /** An unfolded box: its card as a heading, and its bodies side by side. */
  #drawFrame(box, card, least) {
    const frame = colour(element("div.frame", card), box);
    const top = FRAME.heading + (box.bodies.length > 1 ? FRAME.caption : 0) + FRAME.padding / 2;
    const bodies = box.bodies.map((body) => ({ name: body.name, ...this.#drawDiagram(body) }));
    const needed = sum(bodies, (body) => body.width + FRAME.padding) + FRAME.padding;
    const width = Math.max(least, needed);
    let left = FRAME.padding + (width - needed) / 2;
    for (const body of bodies) {
      Object.assign(body.sheet.style, { left: `${left}px`, top: `${top}px`, width: `${body.width}px` });
      if (bodies.length > 1) body.sheet.append(element("div.branch", body.name));
      frame.append(body.sheet);
      left += body.width + FRAME.padding;
    }
    return { drawn: frame, width, height: top + largest(bodies, (body) => body.height) + FRAME.padding };
  }

  #listen() {
    const viewport = this.#viewport;
    const onWheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, top } = viewport.getBoundingClientRect();
      const factor = Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 200);
      this.zoom(this.#scale * factor, event.clientX - left, event.clientY - top);
    };
    viewport.addEventListener("wheel", onWheel, { passive: false });
    viewport.addEventListener("pointerdown", (event) => {
      const onScrollbar = event.target === viewport && event.offsetX >= viewport.clientWidth;
      if (event.pointerType !== "mouse" || event.target.closest("button") || onScrollbar) return;
      if (event.target === viewport && event.offsetY >= viewport.clientHeight) return;
      viewport.setPointerCapture(event.pointerId);
    });
    viewport.addEventListener("pointermove", (event) => {
      if (viewport.hasPointerCapture(event.pointerId)) viewport.scrollBy(-event.movementX, -event.movementY);
    });
  }
}
