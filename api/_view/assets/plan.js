// What a call does at some sizes. A figure that the page cannot know is null, never a guess.

/** The plan of the case that holds at `values`, or null if the page has none. */
function planAt(data, values) {
  const found = data.cases.find((candidate) => candidate.holds.every((row) => values[row] !== 0n));
  if (!found) return null;
  const schedules = new Map();
  const steps = found.steps.map((step) => {
    if (!schedules.has(step.tree)) schedules.set(step.tree, scheduleAt(data.trees[step.tree], values));
    return { ...step, ...schedules.get(step.tree), live: values[step.live] ?? null };
  });
  const isComplete = steps.every((step) => step.launches !== null);
  const total = (name) => (isComplete ? steps.reduce((sum, step) => sum + step[name], 0n) : null);
  const figures = { launches: total("count"), moved: total("moved") };
  for (const [name, row] of Object.entries(found.figures ?? {})) figures[name] = values[row];
  if (found.figures) {
    const workspaces = steps.map((step) => step.workspace);
    figures.workspace = isComplete ? workspaces.reduce(OPERATIONS.max, figures.workspace) : null;
    figures.peak = isComplete ? figures.inputs + figures.outputs + figures.arena + figures.workspace : null;
  }
  return { case: found, steps, figures, isComplete };
}

function scheduleAt(tree, values) {
  while (Array.isArray(tree)) tree = values[tree[0]] !== 0n ? tree[1] : tree[2];
  if (tree === null) return { name: "kernel", launches: null, count: null, moved: null, workspace: null };
  const launches = tree.launches.map((launch) => ({
    ...launch,
    schedule: worded(launch.schedule, values),
    moved: values[launch.moved],
    times: values[launch.times],
  }));
  return {
    name: launches.at(-1).name,
    launches,
    count: launches.reduce((sum, launch) => sum + launch.times, 0n),
    moved: launches.reduce((sum, launch) => sum + launch.times * launch.moved, 0n),
    workspace: values[tree.workspace],
  };
}

function worded(pieces, values) {
  const spell = (piece) => {
    if (Array.isArray(piece)) return values[piece[0]] !== 0n ? worded(piece[1], values) : "";
    return typeof piece === "string" ? piece : values[piece];
  };
  return pieces.map(spell).join("");
}
