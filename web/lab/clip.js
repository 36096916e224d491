/**
 * Runs the chosen file through the agent, frame by frame. `more()` resolves to the results since
 * the last call, and to none at the end.
 * @param {any} agent
 */
export async function play(agent) {
  const listening = new AbortController();
  const results = [];
  let ending;
  let wake = () => {};
  const on = (name, act) =>
    agent.addEventListener(name, ({ detail }) => wake(act(detail)), { signal: listening.signal });
  on("result", (result) => results.push(result));
  on("end", (detail) => (ending = detail));
  const video = document.createElement("video");
  video.src = URL.createObjectURL(document.querySelector("#file").files[0]);
  await agent.watch(video, { everyFrame: true });

  return {
    async more() {
      while (!results.length && !ending) await new Promise((resolve) => (wake = resolve));
      if (results.length) return results.splice(0);
      listening.abort();
      agent.unwatch();
      if (ending.error) throw ending.error;
      return [];
    },
  };
}
