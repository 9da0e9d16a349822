// Evaluates the table of formulas exactly. Division rounds down as in Python, and by 0 gives 0.

const LARGEST_SIZE = 10n ** 18n - 1n;

function floorDiv(a, b) {
  if (b === 0n) return 0n;
  const quotient = a / b;
  return quotient * b !== a && a < 0n !== b < 0n ? quotient - 1n : quotient;
}

const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  floor_div: floorDiv,
  ceil_div: (a, b) => -floorDiv(-a, b),
  mod: (a, b) => (b === 0n ? 0n : a - b * floorDiv(a, b)),
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a < b ? b : a),
  less: (a, b) => (a < b ? 1n : 0n),
  equal: (a, b) => (a === b ? 1n : 0n),
  bit_and: (a, b) => a & b,
  bit_or: (a, b) => a | b,
  bit_length: (a) => (a === 0n ? 0n : BigInt((a < 0n ? -a : a).toString(2).length)),
  two_to_the: (a) => 1n << (a < 0n ? 0n : a > 100n ? 100n : a),
};

/** The value of every row. A row uses only those before it. */
function evaluate(rows, sizes) {
  const values = [];
  for (const [op, a, b] of rows) {
    values.push(op === "int" ? BigInt(a) : op === "size" ? sizes[a] : OPERATIONS[op](values[a], values[b]));
  }
  return values;
}
