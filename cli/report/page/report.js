// The report's data, and what every part of the page needs to show it. Names come from the model,
// so they reach the page only as text nodes, and are looked up only in Maps.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);
const { partitions, subgraphs, kernels, ops } = report.plan;
const kernelsByName = new Map(kernels.map((kernel) => [kernel.name, kernel]));
const model = report.diagrams[0];

for (const diagram of report.diagrams) {
  for (const box of diagram.boxes) {
    box.reads = box.reads.map((position) => diagram.boxes[position]);
    box.readers = [];
    for (const source of box.reads) source.readers.push(box);
    box.bodies = box.bodies.map((position) => report.diagrams[position]);
    for (const body of box.bodies) for (const inner of body.boxes) inner.holder = box;
  }
}

// In the order of a run.
const inOrder = (diagram) => diagram.boxes.flatMap((box) => [box, ...box.bodies.flatMap(inOrder)]);
const allBoxes = inOrder(model);

const byId = (id) => document.getElementById(id);

/** element("div.a.b", "text", child). Strings become text nodes, and false values are left out. */
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function button(spec, onClick, ...children) {
  const made = element(`button${spec}`, ...children);
  made.addEventListener("click", onClick);
  return made;
}

const formatCount = (count) => count.toLocaleString("en");
const countOf = (count, one, many = `${one}s`) => `${formatCount(count)} ${count === 1 ? one : many}`;
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const deviceName = (device) => (device === "cuda" ? "GPU" : "host");

/** `bytes` is a number, or an expression of the model's sizes. */
function formatBytes(bytes) {
  if (typeof bytes === "string" || bytes < 1024) return `${bytes} B`;
  const power = Math.min(4, Math.floor(Math.log2(bytes) / 10));
  return `${(bytes / 1024 ** power).toFixed(1)} ${["KiB", "MiB", "GiB", "TiB"][power - 1]}`;
}

/** The GPU's partitions are cool and the host's warm. Partitions alternate between the two. */
function colour(target, { device, partition }) {
  const hues = device === "cuda" ? [214, 168, 262, 192] : [30, 352, 48, 12];
  if (partition >= 0) target.style.setProperty("--hue", hues[(partition >> 1) % hues.length]);
  return target;
}
