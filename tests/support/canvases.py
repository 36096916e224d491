# The share of a canvas that is not clear.
PAINTED_SHARE = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let painted = 0;
  for (let alpha = 3; alpha < data.length; alpha += 4) painted += data[alpha] > 32;
  return (4 * painted) / data.length;
}"""
