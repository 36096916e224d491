// The runtime worker for LiteRT.js. `tierwise build` bundles it once for each of its builds.
import { startLiteRt } from "./litert-engine.js";
import { serve } from "./shell.js";

serve(startLiteRt);
