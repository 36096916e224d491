// Run `tierwise serve` in your project, then `npm install && npm run dev` here.
import { StrictMode, useEffect, useRef, useState } from "react";
import { createRoot } from "react-dom/client";
import { type Result, start } from "tierwise";

const dist: string = import.meta.env.VITE_TIERWISE_DIST ?? "http://127.0.0.1:8000/dist/";

function Camera() {
  const video = useRef<HTMLVideoElement>(null);
  const [result, setResult] = useState<Result>();
  const [status, setStatus] = useState("Starting…");

  useEffect(() => {
    const life = new AbortController();
    start({ dist, signal: life.signal })
      .then(async (agent) => {
        agent.addEventListener("result", ({ detail }) => setResult(detail));
        const { stream } = await agent.watch();
        if (video.current) video.current.srcObject = stream;
      })
      .catch((error: Error) => life.signal.aborted || setStatus(error.message));
    return () => life.abort(); // stops the agent, whether it is starting or serving
  }, []);

  return (
    <>
      <p role="status">
        {result
          ? `${result.predictions?.[0]?.label}, in ${result.latencyMs.toFixed(0)} ms`
          : status}
      </p>
      <video ref={video} autoPlay muted playsInline style={{ width: "100%" }} />
    </>
  );
}

function App() {
  const [isOn, setIsOn] = useState(true);
  return (
    <>
      <h1>Tierwise in React</h1>
      <button type="button" onClick={() => setIsOn(!isOn)}>
        {isOn ? "Stop" : "Start"}
      </button>
      {isOn && <Camera />}
    </>
  );
}

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
