// Gives contenders the same input in turns, so that a change in the machine's speed hits all alike.

const WARM_UP = { rounds: 6, ms: 2500 };
const TIMED = { rounds: 15, ms: 2000 };

export function noise(shape) {
  return Float32Array.from({ length: shape.reduce((a, b) => a * b) }, Math.random);
}

export async function byTurns(runs, input) {
  await rounds(runs, input, WARM_UP);
  return rounds(runs, input, TIMED);
}

async function rounds(runs, input, least) {
  const times = Object.fromEntries(Object.keys(runs).map((name) => [name, []]));
  const order = Object.entries(runs);
  const end = performance.now() + least.ms;
  for (let round = 0; round < least.rounds || performance.now() < end; round++) {
    // Whoever runs first after the pause finds the processor cold, so that place goes round.
    order.push(order.shift());
    for (const [name, run] of order) {
      const began = performance.now();
      await run(input);
      times[name].push(performance.now() - began);
    }
    await new Promise((resolve) => setTimeout(resolve)); // engines swap in optimised code here
  }
  return times;
}
