import * as contenders from "./contenders.js";

/** Answers some frames, and keeps the contender alive for its memory to be read. Gives its backend. */
export async function work({ name, film, frames, ...setup }) {
  const frame = await contenders.filmFrame(film);
  window.answer = await contenders[name](setup);
  for (let i = 0; i < frames; i++) await answer(frame);
  return window.agent?.plan.backend;
}
