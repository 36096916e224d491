"""`ci/processors.py` holds these readings against the makers' own processors."""

import json

import onnx
import pytest

from tests.support import models
from tierwise import TierwiseError
from tierwise.build.recognise.sidecars import read_sidecars
from tierwise.build.sources.fetch import Source, fetch_source
from tierwise.formats.model_input import InputSpec
from tierwise.formats.schema import Reader

UNCHANGED = {"mean": [0.0], "std": [1.0]}
YOLO = {"author": "Ultralytics", "task": "detect", "imgsz": [480, 640], "names": {0: "a", 1: "b"}}


@pytest.fixture
def read(tmp_path):
    def read(files=(), metadata=(), model_name="model.onnx", classes=3):
        for name, content in dict(files).items():
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text, encoding="utf-8")
        shape = [1, classes]
        model = models.make_model([models.node("Identity", "x", "y")], {"x": shape}, {"y": shape})
        onnx.helper.set_model_props(model, {k: str(v) for k, v in dict(metadata).items()})
        (tmp_path / model_name).parent.mkdir(exist_ok=True)
        onnx.save(model, tmp_path / model_name)
        sidecars = read_sidecars(fetch_source(model_name, tmp_path), model)
        Reader("the sidecars").read(InputSpec, sidecars.input)
        return sidecars

    return read


def processor(kind, **config):
    return {"preprocessor_config.json": {"image_processor_type": f"{kind}ImageProcessor", **config}}


def timm(**config):
    return {"config.json": {"pretrained_cfg": config}}


@pytest.mark.parametrize(
    ("files", "size", "expected", "doubts"),
    [
        (processor("ViT"), (224, 224), {"mean": [0.5] * 3, "interpolation": "bilinear"}, ""),
        (processor("ViT", size={"height": 64.0, "width": 48}), (48, 64), {"resize": "stretch"}, ""),
        (processor("ViT", size=64.0, rescale_factor=None), (64, 64), {"scale": 1 / 255}, ""),
        (processor("ViT", do_normalize=False, do_rescale=False), (224, 224), {"scale": 1, **UNCHANGED}, ""),
        (processor("ViT", do_normalize=None), (224, 224), UNCHANGED, ""),
        (processor("ViT", image_mean=0.25, resample=0), (224, 224), {"mean": [0.25], "interpolation": "nearest"}, ""),
        (processor("ViT", resample=1), (224, 224), {"interpolation": "bicubic"}, "interpolation"),
        (processor("ViT", do_resize=False), None, {}, "resize"),
        (processor("CLIP", size=256), (224, 224), {"resize": "crop", "crop_fraction": 0.875}, ""),
        (processor("DeiT"), (224, 224), {"resize": "stretch-crop", "crop_fraction": 0.875}, ""),
        (processor("Levit"), (224, 224), {"resize": "crop", "crop_fraction": 0.875}, ""),
        (processor("ConvNext", size=224), (224, 224), {"resize": "crop", "crop_fraction": 0.875}, ""),
        (processor("ConvNext"), (384, 384), {"resize": "stretch"}, ""),
        (processor("MobileViT", size=288, do_normalize=True), (256, 256), {"color": "BGR", **UNCHANGED}, ""),
        (processor("MobileViT", size=288, do_flip_channels=False), (256, 256), {"color": "RGB"}, ""),
        (processor("MobileViT"), (256, 256), {"crop_fraction": 1}, "crop_fraction"),
        (processor("EfficientNet"), (346, 346), {"std": [0.25] * 3}, ""),
        (processor("EfficientNet", rescale_offset=True, include_top=False), (346, 346), {"mean": [1.5] * 3, "std": [0.5] * 3}, ""),
        (processor("RTDetr"), (640, 640), {"resize": "stretch", **UNCHANGED}, ""),
        (processor("Detr"), (800, 800), {"resize": "stretch"}, "resize"),
        (processor("Sam"), (1024, 1024), {"align": "top-left", "padding": [124, 116, 104]}, ""),
        (processor("DPT", keep_aspect_ratio=True), (384, 384), {"resize": "stretch"}, "resize"),
        (processor("Novel", size=32), (32, 32), {}, "mean resize"),
        ({"preprocessor_config.json": {"size": 224}, "config.json": {"model_type": "resnet"}}, (224, 224), {"resize": "crop"}, ""),
        (timm(input_size=[3, 96.0, 64], crop_pct=None), (64, 96), {"crop_fraction": 0.875}, ""),
        (timm(crop_mode="squash", crop_pct=0.9), (224, 224), {"resize": "stretch-crop"}, ""),
        (timm(crop_mode="border", crop_pct=1, mean=[0.5] * 3), (224, 224), {"resize": "letterbox", "padding": 128}, ""),
        (timm(crop_pct=1.15), (224, 224), {"crop_fraction": 1}, "crop_fraction"),
    ],
)  # fmt: skip
def test_a_config_is_read_as_its_library_reads_it(read, files, size, expected, doubts):
    sidecars = read(files)
    assert (sidecars.size, {key: sidecars.input[key] for key in expected}) == (size, expected)
    assert sorted(sidecars.doubts) == doubts.split()


@pytest.mark.parametrize("config", [{"size": "big"}, {"image_std": [0, 0, 0]}, {"size": -1}])
def test_a_value_that_cannot_be_used_is_named(read, config):
    with pytest.raises(TierwiseError, match=f"preprocessor_config.json gives {next(iter(config))}"):
        read(processor("ViT", **config))


@pytest.mark.parametrize(
    ("changes", "resize", "interpolation"),
    [
        ({}, "letterbox", "linear"),
        (
            {"description": "Ultralytics YOLO11n model trained on rtdetr.yaml"},
            "letterbox",
            "linear",
        ),
        ({"description": "Ultralytics rt-detr-l model"}, "stretch", "linear"),
        ({"head": "RTDETRDecoder"}, "stretch", "linear"),
        ({"task": "classify", "imgsz": [224, 224]}, "crop", "bilinear"),
    ],
)
def test_ultralytics_models_get_its_preprocessing(read, changes, resize, interpolation):
    sidecars = read(processor("ViT"), YOLO | changes)
    assert sidecars.size == tuple((YOLO | changes)["imgsz"][::-1])
    expected = {"resize": resize, "interpolation": interpolation, "scale": 1 / 255, **UNCHANGED}
    assert sidecars.input.items() >= expected.items()


def test_metadata_may_lie_beside_the_model(read):
    sidecars = read(
        {"metadata.yaml": "author: Ultralytics\ntask: pose\nimgsz:\n- 96\n- 128\nnames:\n  0: a"}
    )
    assert (sidecars.size, sidecars.input["resize"], sidecars.labels) == (
        (128, 96),
        "letterbox",
        ["a"],
    )


def test_tflite_normalises_grey_levels_and_says_no_more(read):
    sidecars = read(metadata={"input_mean": [127.5], "input_std": [127.5], "names": '["a", "b"]'})
    assert sidecars.input == {"scale": 1, "mean": [127.5], "std": [127.5]}
    assert sidecars.labels == ["a", "b"]


@pytest.mark.parametrize(
    ("metadata", "labels"),
    [
        ({"class_names": '["a", "b c"]'}, ["a", "b c"]),
        ({"Categories": "[{'id': 0, 'name': 'a'}, {'id': 2, 'name': 'c'}]"}, ["a", "1", "c"]),
        ({"labels": "a\nb\n"}, ["a", "b"]),
        ({"classes": "a, b"}, ["a", "b"]),
        ({"classes": "80"}, []),
        ({"character": "'\n0\n[\n"}, ["'", "0", "["]),
        ({"character": "a"}, ["<blank>", "a", "<space>"]),
    ],
)
def test_labels_are_found_in_the_metadata(read, metadata, labels):
    assert read(metadata=metadata).labels == labels


def test_configs_are_found_above_an_export_folder_only(read):
    files = processor("ViT") | {"config.json": {"id2label": {"0": "a"}}}
    sidecars = read(files, model_name="onnx/model.onnx")
    assert (sidecars.size, sidecars.labels) == ((224, 224), ["a"])
    sidecars = read(files, model_name="another/model.onnx")
    assert (sidecars.input, sidecars.labels) == ({}, [])


def test_a_label_file_beside_the_model_is_used_unless_there_is_a_choice(read):
    sidecars = read({"coco.names": "a\nb", "config.json": {"id2label": {"0": "LABEL_0"}}})
    assert (sidecars.labels, sidecars.labels_origin) == (["a", "b"], "coco.names")
    sidecars = read({"Labels.txt": "c\nd", "config.json": {}})
    assert not sidecars.labels
    assert "Labels.txt and coco.names" in sidecars.doubts["labels"]
    sidecars = read({"model_labels.txt": "1 e\n2 f"})
    assert sidecars.labels_text == "1: e\n2: f\n"
    assert "numbered from 1" in sidecars.doubts["labels"]


def test_on_the_hub_the_models_own_folder_comes_before_the_top(tmp_path):
    files = {"small/config.json": "near", "config.json": "far"}
    for name in files.values():
        (tmp_path / name).write_text(json.dumps({"model_type": name}))
    sibling = {name: tmp_path / file for name, file in files.items()}.get
    for model, expected in (("small/onnx/model.onnx", "near"), ("onnx/model.onnx", "far")):
        source = Source(f"hf://owner/repo@main/{model}", tmp_path / "model.onnx", "", sibling)
        assert read_sidecars(source, onnx.ModelProto()).model_type == expected
