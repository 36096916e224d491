from tests.support.projects import painted
from tierwise.build.variants.sample_frames import SampleFrames


def test_pictures_are_kept_while_there_is_room_and_the_rest_are_the_same_each_time(tmp_path):
    paths = [
        painted(tmp_path / f"{c}.png", (c, (0, 0, 3, 3)), size=(10, 10)) for c in ("red", "blue")
    ]
    frames = SampleFrames(most_pixels=270)
    first, second = (list(frames.views(paths)) for _ in range(2))
    assert [frame.width for frame in first] == [10, 10, 8, 8] * 2
    assert [frame.image for frame in first] == [frame.image for frame in second]
    assert len({frame.image.tobytes() for frame in first}) == 8
    assert [a is b for a, b in zip(first, second, strict=True)] == [True] * 3 + [False] * 5
