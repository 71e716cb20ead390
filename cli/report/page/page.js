// The heading, the lists and the search, and what ties the page's parts together.
"use strict";

const FIRST_ROWS = 200;

function showHeading() {
  document.title = `${report.subject} · graphc`;
  byId("subject").textContent = report.subject;
  const figures = [
    `${report.target}, ${report.precision}`,
    countOf(sum(ops, (op) => op.count), "node"),
    countOf(kernels.length, "kernel"),
    countOf(sum(kernels, (kernel) => kernel.launches), "launch", "launches"),
    `${formatBytes(report.plan.memory.weights_bytes)} of weights`,
  ];
  byId("figures").replaceChildren(...figures.map((figure) => element("span", figure)));
}

function showLists(goTo) {
  const row = (title, figure, note, isTarget) => {
    const content = [element("span.label", title), element("span.figure", figure), note && element("span.note", note)];
    if (!isTarget) return element("div.row", content);
    return button(".row", () => goTo(allBoxes.find(isTarget)), content);
  };
  const named = (kind, name) => (box) => box.kind === kind && box.label === name;
  const partitionRow = ({ id, device, bytes_in, launches, reason }) => {
    const note = (bytes_in ? `${formatBytes(bytes_in)} copied in. ` : "") + reason;
    const figure = countOf(launches, "launch", "launches");
    const made = row(`${id} on the ${deviceName(device)}`, figure, note, (box) => box.partition === id);
    made.classList.add("partition");
    return colour(made, { device, partition: id });
  };
  const operatorRow = ({ name, count, on_host, removed, supported }) => {
    const notes = [
      !supported && "unknown to graphc",
      on_host > 0 && `${formatCount(on_host)} on the host`,
      removed > 0 && `${formatCount(removed)} removed`,
    ];
    return row(name, formatCount(count), notes.filter(Boolean).join(", "));
  };
  const lists = [
    ["Partitions", partitions, partitionRow],
    ["Blocks", subgraphs, (it) => row(it.name, `×${it.calls}`, it.note, named("block", it.name))],
    ["Kernels", kernels, (it) => row(it.name, `×${it.launches}`, it.schedule, named("kernel", it.name))],
    ["Operators", ops, operatorRow],
  ];
  for (const [title, items, render] of lists) {
    const open = ({ currentTarget }) => {
      for (const tab of byId("tabs").children) tab.setAttribute("aria-selected", tab === currentTarget);
      byId("list").replaceChildren(items.length > 0 ? shortList(items, render, FIRST_ROWS) : element("p", "None"));
      byId("list").scrollTop = 0;
    };
    const tab = button("", open, element("b", formatCount(items.length)), title);
    tab.setAttribute("role", "tab");
    byId("tabs").append(tab);
  }
  byId("tabs").firstChild.click();
}

/** Enter goes to the next match, and Shift+Enter to the one before. Exact matches come first. */
function enableSearch(goTo) {
  const input = byId("search");
  const names = allBoxes.map((box) =>
    [box.label, ...box.ports, ...box.nodes, ...box.weights].map((name) => name.toLowerCase()),
  );
  let matches = [];
  let current = 0;
  const visit = (step) => {
    current = (current + step + matches.length) % Math.max(1, matches.length);
    const position = matches.length > 0 ? `${current + 1} of ${formatCount(matches.length)}` : "none";
    byId("found").textContent = input.value ? position : "";
    goTo(matches[current]);
  };
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    const where = (test) => allBoxes.filter((_, index) => wanted && names[index].some(test));
    const exact = where((name) => name === wanted).sort((a, b) => a.bodies.length - b.bodies.length);
    matches = [...new Set([...exact, ...where((name) => name.includes(wanted))])];
    current = 0;
    visit(0);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Enter") visit(event.shiftKey ? -1 : 1);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.select();
    input.focus();
  });
}

function start() {
  const goTo = (box) => box && graph.show(box);
  showHeading();
  showLists(goTo);
  showOverview(goTo);
  drawMemory(goTo);
  const graph = new Graph((box) => showDetails(box, goTo));
  enableSearch(goTo);
  byId("zoom-in").addEventListener("click", () => graph.zoomBy(1.3));
  byId("zoom-out").addEventListener("click", () => graph.zoomBy(1 / 1.3));
  byId("fit").addEventListener("click", () => graph.fit());
  byId("expand").addEventListener("click", () => graph.unfoldAll(graph.anyFolded));
  byId("expand").hidden = report.diagrams.length === 1;
  document.addEventListener("keydown", (event) => event.key === "Escape" && showOverview(goTo));
}

start();
