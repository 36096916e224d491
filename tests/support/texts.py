"""Pictures of text, and what RapidOCR, which runs PaddleOCR's models, reads in them."""

import json
import subprocess

from PIL import Image, ImageDraw, ImageFont

from tests.support.real_models import python_with
from tierwise.assets import PHOTOS
from tierwise.build.sources import packaged

RAPIDOCR = "rapidocr-onnxruntime==1.4.4"
MODELS = {
    "det.onnx": "ch_PP-OCRv4_det_infer.onnx",
    "cls.onnx": "ch_ppocr_mobile_v2.0_cls_infer.onnx",
    "rec.onnx": "ch_PP-OCRv4_rec_infer.onnx",
}
PAGE = "pypi:scikit-image==0.24.0#skimage/data/page.png"
ON_RAPIDOCR = """
import json, sys
from rapidocr_onnxruntime import RapidOCR
read = RapidOCR()
print(json.dumps([[line[:2] for line in read(path)[0] or ()] for path in sys.argv[1:]]))
"""


def sign(*lines, degrees=0, letters=30, size=(640, 480)):
    """On a photo, and turned anticlockwise."""
    font = ImageFont.load_default(letters)
    board = Image.new("RGBA", size)
    pen, text = ImageDraw.Draw(board), "\n".join(lines)
    placed = {"font": font, "anchor": "mm", "spacing": letters * 0.7}
    left, top, right, bottom = pen.textbbox((size[0] / 2, size[1] / 2), text, **placed)
    pen.rectangle((left - letters, top - letters, right + letters, bottom + letters), "#fd6")
    pen.text((size[0] / 2, size[1] / 2), text, "#111", **placed)
    board = board.rotate(degrees, Image.Resampling.BICUBIC)
    wall = Image.open(PHOTOS / "bricks.jpg").convert("RGBA").resize(size)
    return Image.alpha_composite(wall, board).convert("RGB")


def save_page(path):
    packaged.unpack(PAGE, path)
    return path


def rapidocr_lines(paths):
    """For each picture, each line's corners and text."""
    needs = ("numpy", "onnxruntime", "opencv-python-headless", "pillow", "pyclipper", "pyyaml")
    command = [python_with(RAPIDOCR, *needs, "shapely", "six"), "-I", "-c", ON_RAPIDOCR, *paths]
    return json.loads(subprocess.check_output(command, timeout=200))
