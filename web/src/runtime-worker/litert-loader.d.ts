// The Emscripten script of one build of LiteRT.js, which the bundler puts under this name.
declare module "litert-loader" {
  export default function instantiate(settings: Record<string, unknown>): Promise<unknown>;
}
