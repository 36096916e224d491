// The build gives this name to the module that `pixel_kernels.py` writes.
declare module "pixel-kernels" {
  const base64: string;
  export default base64;
}
