// Looks for a change of one size after which the model accepts them all.

const MOST_REPAIRS = 3;
const MOST_TRIES = 300;

/** For dims of the first broken condition, the nearest such size that was found. */
function repairs(model) {
  const rows = model.conditions.map((condition) => condition.row).filter((row) => row !== null);
  const formulas = model.data.formulas.slice(0, rows.reduce((a, b) => Math.max(a, b)) + 1);
  const isAccepted = (sizes) => {
    const values = evaluate(formulas, sizes);
    return rows.every((row) => values[row] !== 0n);
  };
  // How far a linear condition is off is one of its own values. Small steps meet those on divisibility.
  const magnitudes = model.values.slice(0, formulas.length).map((value) => (value < 0n ? -value : value));
  const small = Array.from({ length: 32 }, (_, k) => BigInt(k + 1));
  const steps = [...new Set([...small, ...magnitudes])].sort((a, b) => Number(a - b)).slice(0, MOST_TRIES);
  const found = [];
  for (const dim of model.conditions[model.broken[0]].dims.slice(0, MOST_REPAIRS)) {
    const nearby = steps.flatMap((step) => [model.sizes[dim] + step, model.sizes[dim] - step]);
    const size = nearby.find((x) => 0n <= x && x <= LARGEST_SIZE && isAccepted(model.sizes.with(dim, x)));
    if (size !== undefined) found.push({ dim, size });
  }
  return found;
}
