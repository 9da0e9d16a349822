// Puts boxes in rows. An edge that skips rows runs down a straight trunk. A box has one for its near readers
// and one for all others, so the work grows with the number of boxes and not with the lengths of the edges.

const BOX_HEIGHT = 60;
const ROW_PITCH = 96;
const BOX_GAP = 30;
const TRUNK_GAP = 9;
const NEAR_ROWS = 8; // A long trunk passes far outside, which would be a detour for a short edge.
const SWEEPS = 6;
const INWARDS = 0.9; // Keeps a long graph from drifting to one side.

/** Gives each box `row`, `x` (its middle), `y` (its top) and `trunks`. */
function layOut(boxes) {
  const rows = ranked(boxes);
  for (const row of rows) row.forEach((box, k) => (box.x = k));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const row of rows) settle(row, (box) => box.sources);
    for (const row of rows.toReversed()) settle(row, (box) => box.readers);
  }
  for (const row of rows) settle(row, (box) => box.sources);
  const trunks = routed(boxes.flatMap(trunksOf), rows);
  const bounds = { left: 0, right: 0, top: 0, bottom: Math.max(rows.length - 1, 0) * ROW_PITCH + BOX_HEIGHT };
  for (const box of boxes) {
    const passing = box.trunks.map((trunk) => trunk.x);
    bounds.left = Math.min(bounds.left, box.x - box.width / 2, ...passing);
    bounds.right = Math.max(bounds.right, box.x + box.width / 2, ...passing);
    box.sources.sort((a, b) => approach(a, box) - approach(b, box));
  }
  return { boxes, rows, trunks, bounds };
}

/** Where the edge from `source` runs before it bends towards `reader`. */
const approach = (source, reader) =>
  reader.row > source.row + 1 ? source.trunks.find((trunk) => reader.row <= trunk.lastRow).x : source.x;

const lowest = (boxes) => boxes.reduce((a, b) => (b.row >= a.row ? b : a));

/** A box without readers is as early as can be, and every other just above its first reader. */
function ranked(boxes) {
  for (const box of boxes) box.row = box.sources.reduce((row, source) => Math.max(row, source.row + 1), 0);
  for (const box of boxes.toReversed()) {
    if (box.readers.length) box.row = box.readers.reduce((row, x) => Math.min(row, x.row - 1), Infinity);
  }
  const rows = [];
  for (const box of boxes) {
    box.y = box.row * ROW_PITCH;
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

function trunksOf(box) {
  const within = (least, most) => box.readers.filter(({ row }) => least < row - box.row && row - box.row <= most);
  const groups = [within(1, NEAR_ROWS), within(NEAR_ROWS, Infinity)].filter((readers) => readers.length);
  return (box.trunks = groups.map((readers) => ({ box, readers, lastRow: lowest(readers).row })));
}

/** Gives each trunk its `x`. Short ones choose first, so that long ones pass around them. */
function routed(trunks, rows) {
  const done = [];
  for (const trunk of trunks.sort((a, b) => a.lastRow - a.box.row - (b.lastRow - b.box.row))) {
    const { box, readers, lastRow } = trunk;
    const taken = [];
    for (let row = box.row + 1; row < lastRow; row++) {
      for (const { x, width } of rows[row]) cover(taken, x - width / 2 - 14, x + width / 2 + 14);
    }
    for (const other of done) {
      const meets = other.box.row + 1 < lastRow && box.row + 1 < other.lastRow;
      if (meets) cover(taken, other.x - TRUNK_GAP, other.x + TRUNK_GAP);
    }
    const wish = (box.x + lowest(readers).x) / 2;
    const [left, right] = taken.find(([low, high]) => low < wish && wish < high) ?? [wish, wish];
    trunk.x = wish - left < right - wish ? left : right;
    done.push(trunk);
  }
  return done;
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
