// Puts boxes in rows. An edge that skips rows runs down a straight trunk, which all readers of a box share,
// so the work grows with the number of boxes and not with the lengths of the edges.

const BOX_HEIGHT = 60;
const ROW_PITCH = 96;
const BOX_GAP = 30;
const TRUNK_GAP = 9;
const SWEEPS = 6;
const INWARDS = 0.9; // Keeps a long graph from drifting to one side.

/** Gives each box `row`, `x` (its middle), `y` (its top) and perhaps `trunk`. */
function layOut(boxes) {
  const rows = ranked(boxes);
  for (const row of rows) row.forEach((box, k) => (box.x = k));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const row of rows) settle(row, (box) => box.sources);
    for (const row of rows.toReversed()) settle(row, (box) => box.readers);
  }
  for (const row of rows) settle(row, (box) => box.sources);
  routeTrunks(boxes, rows);
  const bounds = { left: 0, right: 0, top: 0, bottom: Math.max(rows.length - 1, 0) * ROW_PITCH + BOX_HEIGHT };
  for (const box of boxes) {
    bounds.left = Math.min(bounds.left, box.x - box.width / 2, box.trunk ?? 0);
    bounds.right = Math.max(bounds.right, box.x + box.width / 2, box.trunk ?? 0);
    box.sources.sort((a, b) => approach(a, box) - approach(b, box));
  }
  return { boxes, rows, bounds };
}

/** Where the edge from `source` runs before it bends towards `reader`. */
const approach = (source, reader) => (reader.row > source.row + 1 ? source.trunk : source.x);

/** A box without readers is as early as can be, and every other just above its first reader. */
function ranked(boxes) {
  for (const box of boxes) box.row = box.sources.reduce((row, source) => Math.max(row, source.row + 1), 0);
  for (const box of boxes.toReversed()) {
    if (box.readers.length) box.row = box.readers.reduce((row, x) => Math.min(row, x.row - 1), Infinity);
  }
  const rows = [];
  for (const box of boxes) {
    box.y = box.row * ROW_PITCH;
    box.lastRow = box.readers.reduce((row, reader) => Math.max(row, reader.row), box.row);
    (rows[box.row] ??= []).push(box);
  }
  return Array.from(rows, (row) => row ?? []);
}

/** Moves each box as near to its neighbours as the others allow: isotonic regression, by pooling. */
function settle(row, neighbours) {
  for (const box of row) {
    let sum = 0;
    box.pull = 0;
    for (const other of neighbours(box)) {
      const weight = Math.abs(other.row - box.row) ** -2;
      sum += weight * other.x;
      box.pull += weight;
    }
    const shrinking = neighbours(box).length > 1 ? INWARDS : 1; // A chain stays straight.
    box.wish = box.pull ? (shrinking * sum) / box.pull : box.x;
    box.pull += 0.01;
  }
  row.sort((a, b) => a.wish - b.wish);
  const pools = [];
  let offset = 0;
  for (const box of row) {
    box.offset = offset + box.width / 2;
    offset += box.width + BOX_GAP;
    let pool = { sum: box.pull * (box.wish - box.offset), weight: box.pull, count: 1 };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const { sum, weight, count } = pools.pop();
      pool = { sum: sum + pool.sum, weight: weight + pool.weight, count: count + pool.count };
    }
    pools.push(pool);
  }
  let next = 0;
  for (const { sum, weight, count } of pools) {
    for (const box of row.slice(next, (next += count))) box.x = Math.round(sum / weight + box.offset);
  }
}

/** Short trunks choose first, so that long ones pass around them. */
function routeTrunks(boxes, rows) {
  const long = boxes.filter((box) => box.lastRow > box.row + 1);
  const routed = [];
  for (const box of long.sort((a, b) => a.lastRow - a.row - (b.lastRow - b.row))) {
    const taken = [];
    for (let row = box.row + 1; row < box.lastRow; row++) {
      for (const { x, width } of rows[row]) cover(taken, x - width / 2 - 14, x + width / 2 + 14);
    }
    for (const { row, lastRow, trunk } of routed) {
      if (row + 1 < box.lastRow && box.row + 1 < lastRow) cover(taken, trunk - TRUNK_GAP, trunk + TRUNK_GAP);
    }
    const wish = (box.x + box.readers.find((reader) => reader.row === box.lastRow).x) / 2;
    const [left, right] = taken.find(([low, high]) => low < wish && wish < high) ?? [wish, wish];
    box.trunk = wish - left < right - wish ? left : right;
    routed.push(box);
  }
}

/** Adds an interval to disjoint ones, which stay few since most overlap. */
function cover(intervals, low, high) {
  for (let k = intervals.length - 1; k >= 0; k--) {
    const [left, right] = intervals[k];
    if (left <= low && high <= right) return;
    if (left < high && low < right) {
      [low, high] = [Math.min(low, left), Math.max(high, right)];
      intervals.splice(k, 1);
    }
  }
  intervals.push([low, high]);
}
