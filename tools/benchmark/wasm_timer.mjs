// Prints the median time, in ms, of the module in a folder on the integers in its inputs.json. Saves the first output.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

// V8 starts with a baseline compiler, and optimises a function only once it has run for a while.
const WARM_UP_MS = 1500;
const TIMED_MS = 500;

process.chdir(process.argv[2]);
const { load } = await import(pathToFileURL("net.js"));
const model = await load({ wasm: readFileSync("net.wasm"), weights: readFileSync("net.weights") });
const inputs = JSON.parse(readFileSync("inputs.json", "utf8"));
for (const input of Object.values(inputs)) input.data = BigInt64Array.from(input.values, BigInt);

function timesWithin(ms) {
  const times = [];
  for (const end = performance.now() + ms; times.length < 3 || performance.now() < end; ) {
    const start = performance.now();
    model.run(inputs);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b);
}

timesWithin(WARM_UP_MS);
const times = timesWithin(TIMED_MS);
writeFileSync("output", Object.values(model.run(inputs))[0].data);
console.log(times[times.length >> 1]);
