// Stores a heap by columns: the same field of all objects of one type lies together, which makes
// its gzipped form a fifth smaller. A heap is a row of blocks that each begin with their size.

/**
 * @typedef {object} Columns
 * @property {number} start The index of the heap's first word.
 * @property {number[]} firstColumn That of each kind of block, and then the number of columns. A
 *   kind's last column has all the remaining words of its blocks.
 * @property {number[]} lengths
 * @property {number[]} isRelative 1 where a column holds distances from each word's own place.
 */

// Where a Python object's type is in its block: without, and with, a header for the collector.
const TYPE_FIELDS = [2, 4];
const FEWEST_OF_A_KIND = 300;
const SMALLEST_ADDRESS = 2 ** 16;
const SMALLEST_BLOCK = 4;

/** In words. The low three bits are the allocator's flags. */
const blockLength = (/** @type {number} */ header) => (header >>> 3) * 2;

/**
 * Reorders `words` in place. Gives what `fromColumns` needs, with the kind of each block.
 * @param {Uint32Array} words
 * @param {number} start
 * @param {number} staticEnd The address below which the built-in types lie.
 * @returns {[Columns, Uint8Array]}
 */
export function toColumns(words, start, staticEnd) {
  const blocks = [];
  for (let at = start; at < words.length; at += blockLength(words[at])) {
    const length = blockLength(words[at]);
    if (length < SMALLEST_BLOCK || at + length > words.length) break;
    blocks.push({ at, length, types: TYPE_FIELDS.map((field) => words[at + field]) });
  }
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const type of blocks.flatMap(({ types }) => types)) {
    if (type > SMALLEST_ADDRESS && type < staticEnd) counts.set(type, (counts.get(type) ?? 0) + 1);
  }
  const common = [...counts].filter(([, n]) => n >= FEWEST_OF_A_KIND).map(([type]) => type);
  const kinds = Uint8Array.from(blocks, ({ types }) => {
    const found = types.map((type) => common.indexOf(type)).find((index) => index >= 0);
    return found === undefined ? 0 : found + 1;
  });

  // A kind's fixed fields are those that its shortest block has. Of kind 0, only the size is known.
  const fields = [1, ...common.map(() => Infinity)];
  for (const [i, { length }] of blocks.entries()) {
    fields[kinds[i]] = Math.min(fields[kinds[i]], length - 1);
  }
  const firstColumn = [0];
  for (const [kind, count] of fields.entries()) {
    firstColumn.push(firstColumn[kind] + (count < Infinity ? count + 1 : 0));
  }
  /** @type {number[][]} */
  const places = Array.from({ length: firstColumn[fields.length] }, () => []);
  for (const [i, { at, length }] of blocks.entries()) {
    const [first, fixed] = [firstColumn[kinds[i]], fields[kinds[i]]];
    for (let j = 0; j < length; j++) places[first + Math.min(j, fixed)].push(at + j);
  }

  const columns = places.map((column) => {
    const plain = Uint32Array.from(column, (at) => words[at]);
    const relative = Uint32Array.from(column, (at) => words[at] - 4 * at);
    const isRelative = new Set(relative).size < new Set(plain).size;
    return { values: isRelative ? relative : plain, isRelative: Number(isRelative) };
  });
  let end = start;
  for (const { values } of columns) {
    words.set(values, end);
    end += values.length;
  }
  const lengths = columns.map(({ values }) => values.length);
  return [{ start, firstColumn, lengths, isRelative: columns.map((c) => c.isRelative) }, kinds];
}

/**
 * Undoes `toColumns`, in a copy.
 * @param {Int32Array} stored Signed, since engines keep larger numbers as floats.
 * @param {Columns} columns
 * @param {Uint8Array} kinds
 */
export function fromColumns(stored, { start, firstColumn, lengths, isRelative }, kinds) {
  const words = new Int32Array(stored.length);
  words.set(stored.subarray(0, start));
  const next = new Int32Array(lengths.length).fill(start);
  for (let i = 1; i < next.length; i++) next[i] = next[i - 1] + lengths[i - 1];
  const firsts = Int32Array.from(firstColumn);
  const masks = Int32Array.from(isRelative, (flag) => -flag);

  /** @type {(at: number, kind: number) => number} Gives the next block's place. */
  const writeBlock = (at, kind) => {
    let column = firsts[kind];
    const last = firsts[kind + 1] - 1;
    const end = at + blockLength(stored[next[column]] + ((at << 2) & masks[column]));
    for (; column < last; column++, at++) {
      words[at] = stored[next[column]++] + ((at << 2) & masks[column]);
    }
    const mask = masks[last];
    const shift = next[last] - at;
    for (; at < end; at++) words[at] = stored[at + shift] + ((at << 2) & mask);
    next[last] = end + shift;
    return end;
  };

  let at = start;
  for (let i = 0; i < kinds.length; i++) at = writeBlock(at, kinds[i]);
  words.set(stored.subarray(at), at);
  return words;
}
