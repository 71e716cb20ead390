// The chart of live memory over a run.
"use strict";

function memoryCaption() {
  const { sizes, sizes_are_examples, complete, arena_bytes, peak_live_bytes } = report.timeline;
  const notes = [
    `peak ${formatBytes(peak_live_bytes)}`,
    `arena ${formatBytes(arena_bytes)} (dashed)`,
    sizes && `at ${sizes}${sizes_are_examples ? " (examples: choose with --dim)" : ""}`,
    !complete && "without buffers whose sizes depend on data",
  ];
  const title = `${report.target === "cuda" ? "GPU" : "Host"} memory over a run`;
  return [element("b", title), element("span.notes", notes.filter(Boolean).join(" · "))];
}

/** The box of each launch. A block's boxes come once for each call, as in the run. */
function launchedBoxes(diagram) {
  return diagram.boxes.flatMap((box) => {
    if (box.kind === "kernel") return kernelsByName.has(box.label) ? [box] : [];
    return Array(box.calls).fill(box.bodies.flatMap(launchedBoxes)).flat();
  });
}

function drawMemory(goTo) {
  const { moments, arena_bytes } = report.timeline;
  const readout = element("span.readout");
  byId("memory-caption").replaceChildren(...memoryCaption(), readout);
  if (moments.length === 0) return;

  const heightOf = (bytes) => (100 - (94 * bytes) / Math.max(1, arena_bytes)).toFixed(2);
  const outline = moments.map(([bytes], time) => `V${heightOf(bytes)}H${time + 1}`).join("");
  const cursor = shape("rect", { class: "cursor", y: 0, width: 0, height: 100 });
  const chart = shape("svg", { viewBox: `0 0 ${moments.length} 100`, preserveAspectRatio: "none" });
  chart.append(
    shape("path", { class: "live", d: `M0 101${outline}V101` }),
    shape("path", { class: "arena", d: `M0 ${heightOf(arena_bytes)}H${moments.length}` }),
    cursor,
  );
  byId("memory-chart").replaceChildren(chart);

  const launches = launchedBoxes(model);
  let next = 0;
  const boxes = moments.map(([, kernel]) => {
    if (kernel < 0) return null;
    while (next < launches.length && launches[next].label !== kernels[kernel].name) ++next;
    return launches[next++];
  });
  const timeAt = (event) => {
    const { left, width } = chart.getBoundingClientRect();
    const time = Math.floor(((event.clientX - left) / width) * moments.length);
    return Math.max(0, Math.min(moments.length - 1, time));
  };
  chart.addEventListener("pointermove", (event) => {
    const time = timeAt(event);
    const [bytes, kernel] = moments[time];
    cursor.setAttribute("x", time);
    cursor.setAttribute("width", 1);
    readout.textContent = `step ${formatCount(time + 1)}, ${kernels[kernel]?.name ?? "no kernel"}: ${formatBytes(bytes)}`;
  });
  chart.addEventListener("pointerleave", () => {
    cursor.setAttribute("width", 0);
    readout.textContent = "";
  });
  chart.addEventListener("click", (event) => goTo(boxes[timeAt(event)]));
}
