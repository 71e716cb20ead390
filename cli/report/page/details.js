// The panel that explains the selected box.
"use strict";

const FIRST_ITEMS = 12;

const SOURCE_TOKENS = new RegExp(
  [
    String.raw`(?<comment>//.*)`,
    String.raw`(?<keyword>#\w+|\b(?:auto|bool|const|constexpr|double|else|extern|float|for|if|int|` +
      String.raw`namespace|return|static|struct|template|using|void|while|__\w+__)\b)`,
    String.raw`(?<literal>"[^"\n]*"|\b\d[\w.]*)`,
  ].join("|"),
  "g",
);

function highlighted(source) {
  const listing = element("pre.source");
  let done = 0;
  for (const match of source.matchAll(SOURCE_TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    listing.append(source.slice(done, match.index), element(`span.${kind}`, match[0]));
    done = match.index + match[0].length;
  }
  listing.append(source.slice(done));
  return listing;
}

/** Host kernels share files, and each ends with a brace on a line of its own. */
function sourceOf(kernel) {
  const file = report.sources[kernel.source] ?? "";
  if (kernel.device === "cuda") return file;
  const parts = file.split(/(?<=\n\}\n)\n/);
  return parts.find((part) => part.includes(` ${kernel.name}(`)) ?? file;
}

/** Long lists are filled in when asked, so that they cost nothing until then. */
function shortList(items, render, first = FIRST_ITEMS) {
  const list = element("div.items", items.slice(0, first).map(render));
  if (items.length <= first) return list;
  const showAll = () => list.replaceWith(shortList(items, render, first + 1000));
  list.append(button(".link", showAll, `${formatCount(items.length - first)} more…`));
  return list;
}

function section(title, items, render = (name) => element("code", name)) {
  return items.length === 0 ? [] : [element("h3", title), shortList(items, render)];
}

function facts(...pairs) {
  const known = pairs.filter(([, value]) => value);
  return element("dl", known.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
}

function variantFacts(variants, target) {
  return variants.map(({ condition, schedule }) => [
    target ? `On ${target}` : "Variant",
    condition === 1 ? schedule : `if ${condition}: ${schedule}`,
  ]);
}

function kernelFacts(kernel) {
  return [
    ["Schedule", kernel.schedule + (kernel.tensor_cores ? ", on tensor cores" : "")],
    ...(kernel.variants.length > 1 ? variantFacts(kernel.variants) : []),
    ...Object.entries(kernel.target_variants).flatMap(([target, own]) => variantFacts(own, target)),
    ["Launches", `${formatCount(kernel.launches)} in a run`],
    ["Registers", kernel.registers && `${kernel.registers}`],
    ["Spills", kernel.spill_bytes && formatBytes(kernel.spill_bytes)],
    ["Operands", kernel.encoding],
    ["Fusion ends", kernel.fusion_stop],
  ];
}

function blockFacts(box) {
  const block = subgraphs.find((each) => each.name === box.label);
  if (!block) return [];
  return [
    ["Calls", `${formatCount(box.calls)} here, ${formatCount(block.calls)} in a run`],
    ["Each call", `${countOf(block.nodes, "node")} as ${countOf(block.launches, "launch", "launches")}`],
    ["Found", block.note],
  ];
}

const isStackOfPorts = (box) => box.ports.some((name) => name !== box.label);

function showDetails(box, goTo) {
  const kernel = box.kind === "kernel" && kernelsByName.get(box.label);
  const partition = partitions[box.partition];
  const link = (other) => button(".link", () => goTo(other), captions(other)[0]);
  const first = box.holder?.calls > 1 ? ", in the first call" : "";
  const panel = element(
    "div",
    colour(element("h2", captions(box)[0]), box),
    facts(
      [box.kind === "copy" ? "Copies" : "Value", box.type && `${box.type}, ${formatBytes(box.bytes)}`],
      ...(kernel ? kernelFacts(kernel) : []),
      ...(box.kind === "block" ? blockFacts(box) : []),
      ["Partition", partition && `${box.partition}, on the ${deviceName(partition.device)}`],
      ["Why", partition?.reason],
      ["Copied in", partition?.bytes_in && `${formatBytes(partition.bytes_in)} for the whole partition`],
    ),
    section("Stands for", isStackOfPorts(box) ? box.ports : []),
    section("Inputs and outputs inside", box.bodies.flatMap((body) => body.boxes.filter(isStackOfPorts)), link),
    section("Reads", box.reads, link),
    section("Read by", box.readers, link),
    section(`Weights${first}`, box.weights),
    section(`Nodes of the model${first}`, box.nodes),
    kernel && [element("h3", kernel.source), highlighted(sourceOf(kernel))],
  );
  byId("details").replaceChildren(panel);
  byId("details").scrollTop = 0;
}

function showOverview(goTo) {
  const link = (box) => button(".link", () => goTo(box), `${box.label}: ${box.type}`);
  const shown = allBoxes.filter((box) => !box.holder || isStackOfPorts(box));
  const ofKind = (kind) => shown.filter((box) => box.kind === kind);
  const panel = element(
    "div",
    element("h2", "The model"),
    element(
      "p",
      "Each box is a kernel, in the colour of its partition: cool on the GPU, warm on the host. " +
        "Select one for its source. A stack is a repeated block; click it to look inside.",
    ),
    section("Inputs", ofKind("input"), link),
    section("Outputs", ofKind("output"), link),
    section("Copies between partitions", ofKind("copy"), (box) =>
      button(".link", () => goTo(box), `${captions(box)[0]}, into partition ${box.partition}`),
    ),
  );
  byId("details").replaceChildren(panel);
}
