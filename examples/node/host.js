// Drives a policy's ONNX file, and prints the indices that it solved and the last action.
//
//   node host.js POLICY.onnx COSTS [FEATURES]
//
// COSTS is a JSON list with the cost of each sub-problem, null for infeasible. FEATURES is a JSON list with the context
// and then the estimates, null for unknown.
import { readFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import * as ort from "onnxruntime-web"; // onnxruntime-node has the same interface

const FALLBACK = -2;

export async function runPolicy(modelPath, costs, features = []) {
  const session = await ort.InferenceSession.create(await readFile(modelPath));
  try {
    const [, columnCount] = session.inputMetadata.find(({ name }) => name === "state").shape;
    if (costs.length + features.length > columnCount) {
      throw new RangeError(
        `${costs.length} costs and ${features.length} features exceed the ${columnCount} state columns of ${modelPath}`,
      );
    }
    const state = new Float64Array(columnCount).fill(NaN);
    state.set(features.map((value) => value ?? NaN), costs.length);
    const solved = [];
    for (;;) {
      const outputs = await session.run({ state: new ort.Tensor("float64", state, [1, columnCount]) }, ["action"]);
      const action = Number(outputs.action.data[0]);
      if (action < 0) return { solved, action };
      if (action >= costs.length) throw new RangeError(`costs has no entry for sub-problem ${action}`);
      // A repeated action means that the tree reads the time of that outcome, which this host does not record.
      if (solved.includes(action)) return { solved, action: FALLBACK };
      state[action] = costs[action] ?? Infinity; // a real host calls its solver here
      solved.push(action);
    }
  } finally {
    await session.release();
  }
}

if (import.meta.main) {
  const [modelPath, ...lists] = parseArgs({ allowPositionals: true }).positionals;
  if (lists.length < 1 || lists.length > 2) {
    console.error("usage: node host.js POLICY.onnx COSTS [FEATURES]");
    process.exit(2);
  }
  ort.env.wasm.numThreads = 1;
  console.log(JSON.stringify(await runPolicy(modelPath, ...lists.map((list) => JSON.parse(list)))));
}
