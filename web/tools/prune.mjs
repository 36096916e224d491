// Takes exports out of a WebAssembly module, and empties the functions that nothing can then reach.

const [GLOBALS, EXPORTS, START, ELEMENTS, CODE] = [6, 7, 8, 9, 10];
const FUNCTION = 0;
// The instructions that name a function: call, return_call and ref.func.
const NAMING = [0x10, 0x12, 0xd2];
// Its size, no locals, `unreachable` and `end`.
const EMPTY_BODY = Buffer.from([3, 0, 0, 0x0b]);

class Reader {
  /**
   * @param {Buffer} bytes
   * @param {number} [at]
   */
  constructor(bytes, at = 0) {
    this.bytes = bytes;
    this.at = at;
  }

  number() {
    for (let number = 0, shift = 0; ; shift += 7) {
      const byte = this.bytes[this.at++] ?? 0;
      number += (byte & 127) * 2 ** shift;
      if (byte < 128) return number;
    }
  }

  /** Reads a length, and then that many bytes. */
  sized() {
    const length = this.number();
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  /**
   * @template Entry
   * @param {(reader: Reader) => Entry} read
   * @returns {{ entry: Entry, stored: Buffer }[]}
   */
  list(read) {
    return Array.from({ length: this.number() }, () => {
      const start = this.at;
      return { entry: read(this), stored: this.bytes.subarray(start, this.at) };
    });
  }
}

/**
 * @param {Buffer<ArrayBuffer>} module
 * @param {(name: string) => boolean} isWanted
 */
export function pruned(module, isWanted) {
  /** @type {[number, Buffer][]} */
  const sections = [];
  for (const reader = new Reader(module, 8); reader.at < module.length; ) {
    sections.push([reader.number(), reader.sized()]);
  }
  const byId = new Map(sections);
  const open = (/** @type {number} */ id) => new Reader(byId.get(id) ?? Buffer.alloc(0));
  const exports = open(EXPORTS)
    .list((one) => ({ name: `${one.sized()}`, kind: one.number(), index: one.number() }))
    .filter(({ entry }) => isWanted(entry.name));
  const bodies = open(CODE).list((one) => one.sized());
  const imports = WebAssembly.Module.imports(new WebAssembly.Module(module));
  const first = imports.filter(({ kind }) => kind === "function").length;

  const reached = new Set([
    ...exports.flatMap(({ entry }) => (entry.kind === FUNCTION ? [entry.index] : [])),
    ...[START, ELEMENTS].flatMap((id) => [...allNumbers(open(id))]),
    ...[GLOBALS, ELEMENTS].flatMap((id) => [...namedIn(byId.get(id))]),
  ]);
  for (const index of reached) {
    for (const callee of namedIn(bodies[index - first]?.entry)) reached.add(callee);
  }

  const code = bodies.map(({ stored }, at) => (reached.has(first + at) ? stored : EMPTY_BODY));
  const changed = new Map([
    [EXPORTS, listOf(exports.map(({ stored }) => stored))],
    [CODE, listOf(code)],
  ]);
  const parts = sections.flatMap(([id, stored]) => {
    const content = changed.get(id) ?? stored;
    return [Buffer.from([id]), encoded(content.length), content];
  });
  return Buffer.concat([module.subarray(0, 8), ...parts]);
}

/**
 * It takes every byte for an instruction, so it finds too many functions, and never too few.
 * @param {Buffer} [code]
 */
function* namedIn(code = Buffer.alloc(0)) {
  for (let at = 0; at < code.length; at++) {
    if (NAMING.includes(code[at])) yield new Reader(code, at + 1).number();
  }
}

/** @param {Reader} reader */
function* allNumbers(reader) {
  while (reader.at < reader.bytes.length) yield reader.number();
}

/** @param {Buffer[]} entries */
function listOf(entries) {
  return Buffer.concat([encoded(entries.length), ...entries]);
}

/** @param {number} number */
function encoded(number) {
  return Buffer.from([0, 7, 14, 21].map((at) => ((number >> at) & 127) | (at < 21 ? 128 : 0)));
}
