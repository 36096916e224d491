import unicodedata

import numpy as np
import pytest
from PIL import Image

from tierwise import TierwiseError
from tierwise.build.judge.samples.annotations import AnnotationFiles
from tierwise.build.judge.samples.samples import gather_samples
from tierwise.build.project import ModelEntry, Project
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.vision.tasks import TASKS

LABELS = ("desk", "Caf\N{LATIN SMALL LETTER E WITH ACUTE}", "sea lion", "tabby, tabby cat")
DECOMPOSED = unicodedata.normalize("NFD", LABELS[1])
BOX = "0 0.5 0.5 0.5 0.5\n"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "samples"


def fill(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.lower().endswith(".txt"):
            (root / name).write_text(BOX)
        else:
            Image.new("RGB", (8, 4), "white").save(root / name, "PNG")


def pictures(folder, count=2):
    return [f"{folder}/{index}.png" for index in range(count)]


def gather(root):
    return gather_samples(Project(ModelEntry("model.onnx", (8,)), samples=root.name), root.parent)


def used(samples):
    paths = samples.calibration + samples.judging
    return sorted(path.relative_to(samples.root).as_posix() for path in paths)


def judged(root, task="classify"):
    notes, spec = [], ModelSpec(task, InputSpec(), OutputSpec(), LABELS)
    return list(gather(root).truths(TASKS[task], spec, notes.append).values()), " ".join(notes)


def test_files_that_are_not_used_are_named_and_change_nothing(root):
    fill(root, "a.png", "c.png", "d.png")
    clean = gather(root)
    fill(root, ".cache/x.png", "@eaDir/a.png/thumb.jpg", "._a.png", "phone.heic", "lost.txt")
    (root / "b.png").write_bytes((root / "a.png").read_bytes()[:45])
    (root / "gone.png").symlink_to("nowhere")
    samples = gather(root)
    assert (samples.calibration, samples.judging) == (clean.calibration, clean.judging)
    assert not clean.notes
    assert sorted(samples.notes) == [
        "Not used (a broken link, or no ordinary file): gone.png",
        "Not used (a hidden or system folder): .cache, @eaDir",
        "Not used (cannot be read as a picture): b.png",
        "Not used (no picture has its name): lost.txt",
        "Not used (not a kind of picture that is read, such as JPEG or PNG): phone.heic",
    ]


def test_too_few_readable_pictures_are_refused_with_the_reason(root):
    fill(root, "a.png", "b.heic")
    with pytest.raises(TierwiseError, match=r"(?s)at least two images.*b\.heic"):
        gather(root)


def test_links_are_followed_once(root, tmp_path):
    fill(tmp_path, "store/a.png", "samples/real/b.png", "private.png")
    for name, target in {
        "alias": "real",
        "linked": "../store",
        "up": "..",
        "real/loop": ".",
    }.items():
        (root / name).symlink_to(target)
    (tmp_path / "store/back").symlink_to(root)
    assert used(gather(root)) == ["linked/a.png", "real/b.png"]


def test_class_folders_match_in_any_case_and_unicode_form(root):
    for folder in (DECOMPOSED.upper(), "Desk", "other", "sea_lion", "tabby cat"):
        fill(root, *pictures(folder))
    truths, notes = judged(root)
    assert truths == [[1], [0], [2], [3]]
    assert notes == "Not used for quality, for want of a label: other/1.png"


@pytest.mark.parametrize("count", [2, 40])
def test_one_folder_with_a_class_name_does_not_decide(root, count):
    fill(root, *pictures("desk", count), *pictures("kitchen", 4))
    truths, notes = judged(root)
    assert not truths
    assert f"the names of desk. Only {count} of {count + 4} pictures" in notes


def test_the_samples_folder_itself_is_no_class(tmp_path):
    fill(tmp_path, *pictures("desk"))
    assert judged(tmp_path / "desk") == ([], "")


def test_one_label_file_among_many_pictures_does_not_decide(root):
    fill(root, *pictures(".", 8), "1.txt")
    truths, notes = judged(root, "detect")
    assert not truths
    assert "only 1 of the 4 pictures" in notes


@pytest.mark.parametrize(
    ("folder", "task", "label"),
    [
        ("samples", "detect", f"samples/Images/val/{DECOMPOSED.upper()}.TXT"),
        ("samples", "detect", f"samples/labels/Val/{DECOMPOSED}.txt"),
        ("samples/Images/val", "detect", f"samples/LABELS/val/{DECOMPOSED}.txt"),
        ("samples", "segment", f"samples/Images/val/{DECOMPOSED}.Mask.PNG"),
    ],
)
def test_label_files_match_in_any_case_and_unicode_form(tmp_path, folder, task, label):
    fill(tmp_path, "samples/Images/val/A.png", f"samples/Images/val/{LABELS[1]}.png", label)
    assert len(judged(tmp_path / folder, task)[0]) == 1
    assert not gather(tmp_path / folder).notes


def test_a_label_file_belongs_to_one_spelling_only(root):
    fill(root, "A.png", "a.png", "A.txt")
    assert [files.text_file for files in gather(root).annotations.values()] == [
        root / "A.txt",
        None,
    ]


@pytest.mark.parametrize(
    "numbers",
    [
        "0.5 0.5 0.5 0.5",
        "0.5 0.5 0.5 0.5 0.3 0.3 2 0.6 0.6 0",
        "0.25 0.5 0.5 0.25 0.75 0.75",
        "0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5",
    ],
    ids=["box", "pose", "polygon", "oriented"],
)
def test_each_of_yolos_forms_gives_its_numbers(root, numbers):
    fill(root, "a.png")
    (root / "a.txt").write_text(f"\n3 {numbers}\n")
    files = AnnotationFiles(root / "a.png", root / "a.txt", None)
    ((index, row),) = files.rows()
    assert (index, files.size) == (3, (8, 4))
    np.testing.assert_allclose(row, np.array(numbers.split(), float), atol=1e-6)


@pytest.mark.parametrize(
    "line", ["0 0.5 0.5", "cat 0.5 0.5 0.5 0.5", "0.5 0.5 0.5 0.5 0", "0 nan 0 0 0"]
)
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "a.txt").write_text(BOX + line)
    with pytest.raises(TierwiseError, match=r"Line 2 of .*a\.txt"):
        AnnotationFiles(tmp_path / "a.png", tmp_path / "a.txt", None).rows()
