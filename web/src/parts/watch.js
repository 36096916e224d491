// The part behind `watch()`.
export { closeCamera, openCamera } from "./camera.js";
export { Feed } from "./feed.js";
