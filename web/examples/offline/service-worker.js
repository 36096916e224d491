// Keeps the page and its script for offline visits. Tierwise keeps everything else by itself.
const CACHE = "page";
const FILES = ["./", "dist/tierwise.js"].map((path) => new URL(path, location.href).href);

addEventListener("install", (/** @type {any} */ event) => {
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(FILES)));
});

addEventListener("fetch", (/** @type {any} */ event) => {
  if (FILES.includes(event.request.url)) event.respondWith(freshOrKept(event.request));
});

/** @param {Request} request */
async function freshOrKept(request) {
  const cache = await caches.open(CACHE);
  try {
    const response = await fetch(request);
    if (response.ok) await cache.put(request, response.clone());
    return response;
  } catch {
    return cache.match(request);
  }
}
