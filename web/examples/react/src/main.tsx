// Run `tierwise serve` in your project, then `npm install PROJECT/dist/module && npm run dev` here.
import { StrictMode, useEffect, useRef, useState } from "react";
import { createRoot } from "react-dom/client";
import { type Result, start } from "tierwise";

const dist: string = import.meta.env.VITE_TIERWISE_DIST ?? "http://127.0.0.1:8000/dist/";

function describe({ task, predictions, latencyMs }: Result) {
  const withoutLabel = task === "detect" ? "Nothing found" : "Answered";
  return `${predictions?.[0]?.label ?? withoutLabel}, in ${latencyMs.toFixed(0)} ms`;
}

function Camera({ onRetry }: { onRetry: () => void }) {
  const video = useRef<HTMLVideoElement>(null);
  // A result and an error share one state, so that an error replaces the last label.
  const [status, setStatus] = useState("Starting…");
  const [hasEnded, setHasEnded] = useState(false);

  useEffect(() => {
    const life = new AbortController();
    const end = (error?: Error) => {
      if (life.signal.aborted) return;
      setStatus(error?.message ?? "The camera stopped.");
      setHasEnded(true);
    };
    start({ dist, signal: life.signal })
      .then(async (agent) => {
        agent.addEventListener("result", ({ detail }) => setStatus(describe(detail)));
        agent.addEventListener("error", ({ detail }) => setStatus(detail.message));
        agent.addEventListener("end", ({ detail }) => end(detail.error));
        const { stream } = await agent.watch();
        if (video.current) video.current.srcObject = stream;
      })
      .catch(end);
    return () => life.abort(); // stops the agent, whether it is starting or serving
  }, []);

  return (
    <>
      <p role="status">{status}</p>
      {hasEnded ? (
        <button type="button" onClick={onRetry}>
          Try again
        </button>
      ) : (
        <video ref={video} autoPlay muted playsInline style={{ width: "100%" }} />
      )}
    </>
  );
}

function App() {
  const [isOn, setIsOn] = useState(true);
  const [attempt, setAttempt] = useState(0);
  return (
    <>
      <h1>Tierwise in React</h1>
      <button type="button" onClick={() => setIsOn(!isOn)}>
        {isOn ? "Stop" : "Start"}
      </button>
      {isOn && <Camera key={attempt} onRetry={() => setAttempt(attempt + 1)} />}
    </>
  );
}

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
