"""How an order for a tensor is laid out: as one array of float32 numbers, four to a row.

Both executors read it: `build/toolchain/pixel_kernels.py` on the CPU, and `gpu-warp.js` on the GPU.
"""

from enum import IntEnum


class Row(IntEnum):
    # From the tensor's column and row to the picture's column, and then the tensor's width.
    TO_X = 0
    # The same for the picture's row, and the tensor's height.
    TO_Y = 1
    # The left, top, right and bottom at which the picture begins to show through the padding.
    EDGES = 2
    # The width and height of the picture that the warp reads. If that is a patch, then the number
    # of weights for each of its columns and for each of its rows. Otherwise two zeros.
    READ = 3
    # Three rows, for red, green and blue: a share of each stored channel, and a number to add.
    COLOURS = 4
    # The next four rows each begin with a number for red, one for green and one for blue.
    # The fourth is how much more of the picture shows with each pixel from an edge.
    PADDING = 7
    # The fourth is the distance between the tensor's pixels.
    GAINS = 8
    # The fourth is the tensor's number of channels.
    BIASES = 9
    # Where each channel begins in the tensor. The fourth is how finely a position is rounded.
    STARTS = 10
    # For each column of a patch, and then for each row: the first that it mixes, and the weights.
    TABLES = 11
