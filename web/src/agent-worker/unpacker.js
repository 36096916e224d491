// A short-lived worker that fetches and unpacks the snapshot, which takes as long as all that the
// agent worker has to do before it needs the snapshot.
import { download, free } from "../shared/download.js";
import { toPlain } from "../shared/errors.js";
import { written } from "../shared/files.js";
import { fromColumns } from "./heap-columns.mjs";

/** @import { Bytes } from "../shared/files.js" */
/** @import { UnpackerOrder } from "../shared/messages.js" */
/**
 * @typedef {object} Snapshot
 * @property {Int32Array<ArrayBuffer>} memory As `readMemory` gave it, without its initial data.
 * @property {Bytes} header That of a snapshot of Pyodide's own.
 * @property {import("./memory-image.mjs").Files} files Those that have not been imported.
 * @property {[address: number, library: string][]} handles What `dlopen` has returned.
 * @property {number} tableLength
 */

const SLICE_BYTES = 2 ** 16;

self.onmessage = async (/** @type {MessageEvent<UnpackerOrder>} */ { data }) => {
  const { port, file, ...places } = data;
  try {
    const report = (/** @type {number} */ loaded) => postMessage({ stage: "python", file, loaded });
    const snapshot = unpack(await gunzip(await download(file, places, report)));
    port.postMessage(snapshot, [snapshot.memory.buffer]);
  } catch (error) {
    port.postMessage(toPlain(error, "bad_file"));
  }
  await written();
  close();
};

/**
 * @param {Bytes} bytes See `pack` in `build/toolchain/snapshot.py`.
 * @returns {Snapshot}
 */
function unpack(bytes) {
  let end = 4 + new DataView(bytes.buffer).getUint32(0, true);
  const table = new TextDecoder().decode(bytes.subarray(4, end));
  const { sizes, paths, columns, handles, tableLength } = JSON.parse(table);
  /** @type {Bytes[]} */
  const [image, kinds, header, ...contents] = sizes.map((/** @type {number} */ size) => {
    end += size;
    return bytes.subarray(end - size, end);
  });
  const stored = new Int32Array(bytes.buffer, image.byteOffset, image.length / 4);
  const memory = fromColumns(stored, columns, kinds);
  /** @type {Snapshot["files"]} */
  const files = contents.map((content, i) => [paths[i], content.slice()]);
  return { memory, header: header.slice(), files, handles, tableLength };
}

/**
 * @param {Bytes} gzipped
 * @returns {Promise<Bytes>}
 */
async function gunzip(gzipped) {
  // A gzip file ends with the length of its content.
  const end = new DataView(gzipped.buffer, gzipped.byteOffset + gzipped.length - 4);
  const bytes = new Uint8Array(end.getUint32(0, true));
  const { readable, writable } = new DecompressionStream("gzip");
  const reader = readable.getReader();
  writeInSlices(writable.getWriter(), gzipped).catch(() => {}); // the reader hears of it too
  for (let length = 0; ; ) {
    const { value } = await reader.read();
    if (!value) return bytes;
    bytes.set(value, length);
    length += value.length;
    free(value);
  }
}

/**
 * Given all at once, a browser would hold a second copy of the whole output.
 * @param {WritableStreamDefaultWriter<BufferSource>} writer
 * @param {Bytes} bytes
 */
async function writeInSlices(writer, bytes) {
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    await writer.write(bytes.subarray(at, at + SLICE_BYTES));
  }
  await writer.close();
}
