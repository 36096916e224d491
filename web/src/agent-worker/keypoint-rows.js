/**
 * Turns columns of numbers into an object for each point.
 * @param {Float32Array} values One column after another.
 * @param {string} header JSON: the columns' keys, and the points' names if they have any.
 */
export function keypointRows(values, header) {
  /** @type {string[][]} */
  const [keys, names] = JSON.parse(header);
  const count = values.length / keys.length;
  return Array.from({ length: count }, (_, row) => {
    /** @type {Record<string, number | string>} */
    const point = {};
    for (let i = 0; i < keys.length; i++) point[keys[i]] = values[i * count + row];
    if (names.length) point.name = names[row];
    return point;
  });
}
