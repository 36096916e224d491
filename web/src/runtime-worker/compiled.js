// The runtime worker for compiled models.
import { startCompiled } from "./compiled-sessions.js";
import { serve } from "./shell.js";

serve(startCompiled);
