// Arranges a diagram in rows, so that arrows point down and seldom cross. The work is near-linear:
// all arrows that leave a box share one trunk, and one that would pass very many rows is left out.
"use strict";

const ROW_GAP = 30;
const BOX_GAP = 22;
const TRUNK_GAP = 10;
const LONGEST_ARROW = 40; // rows
const ORDER_SWEEPS = 4;
const PLACE_SWEEPS = 6;

/** A box goes just above its first reader, which keeps side branches and inputs near their use. */
function assignRows(boxes, spots) {
  for (const box of boxes) {
    spots.get(box).row = largest(box.reads, (source) => spots.get(source).row + 1);
  }
  for (const box of [...boxes].reverse()) {
    if (box.readers.length === 0 || box.reads.length > box.readers.length) continue;
    const rows = box.readers.map((reader) => spots.get(reader).row);
    spots.get(box).row = rows.reduce((a, b) => Math.min(a, b)) - 1;
  }
}

/** Joins spots in neighbouring rows, with a spot of no size wherever a trunk passes a row. */
function connect(boxes, spots) {
  const rows = [];
  const add = (spot) => ((rows[spot.row] ??= []).push(spot), spot);
  const link = (upper, lower) => (upper.below.push(lower), lower.above.push(upper), lower);
  const distant = [];
  for (const box of boxes) {
    let end = add(spots.get(box));
    for (const reader of box.readers.map((each) => spots.get(each)).sort((a, b) => a.row - b.row)) {
      if (reader.row - end.row > LONGEST_ARROW) {
        distant.push({ source: box, reader });
        continue;
      }
      while (end.row < reader.row - 1) {
        end = link(end, add({ source: box, row: end.row + 1, width: 0, height: 0, above: [], below: [] }));
      }
      link(end, reader);
    }
  }
  return { rows: rows.filter(Boolean), distant };
}

/** Visits the rows downwards and upwards in turn, with each spot's neighbours in the row before. */
function sweep(rows, count, visit) {
  for (let turn = 0; turn < count; ++turn) {
    const down = turn % 2 === 1;
    for (const row of down ? rows : [...rows].reverse()) visit(row, down ? "above" : "below");
  }
}

const meanX = (spot, side) =>
  spot[side].length === 0 ? spot.x : sum(spot[side], (other) => other.x) / spot[side].length;

/** The positions nearest to `wanted` that keep the order and the gaps (isotonic regression). */
function place(row, wanted) {
  const offsets = [];
  const groups = [];
  row.forEach((spot, index) => {
    const left = row[index - 1];
    const gap = left?.box || spot.box ? BOX_GAP : TRUNK_GAP;
    offsets.push(left ? offsets[index - 1] + (left.width + spot.width) / 2 + gap : 0);
    const group = { total: wanted(spot) - offsets[index], count: 1 };
    while (groups.length > 0 && groups.at(-1).total / groups.at(-1).count > group.total / group.count) {
      const { total, count } = groups.pop();
      group.total += total;
      group.count += count;
    }
    groups.push(group);
  });
  let index = 0;
  for (const { total, count } of groups) {
    for (const end = index + count; index < end; ++index) row[index].x = total / count + offsets[index];
  }
}

/**
 * `measure(box)` gives an object with a width and a height, which becomes the box's spot and gains
 * x (its middle), y (its top), the top and bottom of its row, and the spots `below` that it feeds.
 */
function layOut(boxes, measure) {
  const spots = new Map(
    boxes.map((box) => [box, Object.assign(measure(box), { box, source: box, above: [], below: [] })]),
  );
  assignRows(boxes, spots);
  const { rows, distant } = connect(boxes, spots);
  for (const row of rows) place(row, () => 0);
  sweep(rows, ORDER_SWEEPS, (row, side) => {
    for (const spot of row) spot.wanted = meanX(spot, side);
    place(row.sort((a, b) => a.wanted - b.wanted), () => 0);
  });
  // A box follows the boxes that it touches, and lets trunks bend around it.
  sweep(rows, PLACE_SWEEPS, (row, side) =>
    place(row, (spot) => {
      const touching = spot[side].filter((other) => other.box);
      return spot.box && touching.length > 0 ? meanX({ touching }, "touching") : meanX(spot, side);
    }),
  );

  const all = rows.flat();
  const left = all.reduce((least, spot) => Math.min(least, spot.x - spot.width / 2), Infinity);
  let top = 0;
  let height = 0;
  for (const row of rows) {
    height = top + largest(row, (spot) => spot.height);
    for (const spot of row) {
      Object.assign(spot, { x: spot.x - left, y: (top + height - spot.height) / 2, top, bottom: height });
    }
    // Arrows that go far sideways need more room to be told apart.
    const reach = largest(row, (spot) => largest(spot.below, (to) => Math.abs(to.x - left - spot.x)));
    top = height + ROW_GAP + Math.min(90, reach / 14);
  }
  return { spots: all, distant, width: largest(all, (spot) => spot.x + spot.width / 2), height };
}
