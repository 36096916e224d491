from fractions import Fraction

import av
from PIL import Image, ImageOps


def save_video(path, photos, fps=25, size=(320, 240)):
    """H.264 or VP9 by the suffix, with one frame for each photo."""
    with av.open(path, "w") as container:
        codec = "libx264" if path.suffix == ".mp4" else "libvpx-vp9"
        stream = container.add_stream(codec, rate=Fraction(fps), options={"crf": "15"})
        stream.width, stream.height = size
        for photo in photos:
            frame = av.VideoFrame.from_image(ImageOps.fit(Image.open(photo), size))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
