import hashlib

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.support import models
from tests.support.projects import (
    CAT,
    COFFEE,
    edit_project,
    make_project,
    release_of,
    run_on_host,
    tierwise,
)
from tierwise import TierwiseError
from tierwise.assets import PHOTOS
from tierwise.build.builder import build
from tierwise.build.judge.samples.samples import gather_samples
from tierwise.build.project import load_project
from tierwise.build.publish import dist as dist_module
from tierwise.build.scaffold import init

pytestmark = pytest.mark.slow


def hashes(dist):
    files = (path for path in dist.rglob("*") if path.is_file())
    return {
        p.relative_to(dist).as_posix(): hashlib.sha256(p.read_bytes()).hexdigest() for p in files
    }


def test_every_kind_of_variant_is_made_and_sizes_share_a_file(tiny):
    variants = {variant.id: variant for variant in release_of(tiny).variants}
    kinds = [f"{kind}-{size}" for kind in ("fp32", "fp16", "int8") for size in (64, 32)]
    assert list(variants) == [*kinds, "webgl-64"]
    assert variants["int8-64"].file == variants["int8-32"].file
    assert variants["fp16-64"].needs == ("shader-f16",)
    assert variants["fp32-64"].quality == 1 > variants["fp32-32"].quality
    published = hashes(tiny)
    for variant in variants.values():
        onnx.checker.check_model(tiny / variant.file.uri)
        assert published[variant.file.uri] == variant.file.sha256


def test_the_converted_resnet_knows_the_cat_and_the_coffee(resnet):
    assert [run_on_host(resnet, "fp32-224", photo).top[0] for photo in (CAT, COFFEE)] == [285, 967]
    variants = {variant.id: variant for variant in release_of(resnet).variants}
    assert variants["fp32-224"].cost.gflops == pytest.approx(3.63, rel=0.02)
    assert variants["int8-224"].quality > 0.9 > variants["int8-96"].quality


def test_a_bottleneck_resnet_converts_too(tmp_path):
    dist = make_project(tmp_path, models.save_timm_resnet(tmp_path, bottleneck=True))
    assert run_on_host(dist, "int8-64", CAT).scores.shape == (10,)


def test_the_same_inputs_give_the_same_bytes(tmp_path):
    built = []
    for seed in "12":
        folder = tmp_path / seed
        folder.mkdir()
        init(folder, str(models.save_timm_resnet(folder)), None, None)
        outcome = tierwise("build", cwd=folder, PYTHONHASHSEED=seed, TIERWISE_NO_CACHE="1")
        assert outcome.returncode == 0
        built.append(hashes(folder / "dist"))
    assert built[0] == built[1]


def test_variants_that_cannot_work_or_agree_too_little_are_left_out_with_the_reason(tmp_path):
    source = models.save(models.plain_classifier((1, 3, "h", "w"), "Erf", 11), tmp_path / "m.onnx")
    said = []
    model_keys = {"sizes": [64, 3, 2], "webgl_sizes": [64], "precisions": ["fp32", "int8"]}
    dist = make_project(tmp_path, source, say=said.append, model=model_keys, min_agreement=0.97)
    assert {variant.id for variant in release_of(dist).variants} == {"fp32-64", "int8-64"}
    report = "\n".join(said)
    assert "left out webgl-64: WebGL lacks Erf" in report
    assert "left out fp32-3: it agrees" in report
    assert "left out fp32-2: " in report


def test_an_interrupted_build_leaves_the_last_dist_whole(tmp_path, monkeypatch):
    dist = make_project(tmp_path, models.save_timm_resnet(tmp_path))
    before = hashes(dist)
    edit_project(tmp_path, model={"sizes": [96], "webgl_sizes": [96]})

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(dist_module.Staging, "publish", interrupt)
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path)
    assert hashes(dist) == before


def test_samples_are_never_published_and_published_pictures_never_calibrate(tmp_path):
    init(tmp_path, str(models.save_timm_resnet(tmp_path)), None, PHOTOS)
    samples = gather_samples(load_project(tmp_path), tmp_path)
    assert not {path.name for path in samples.calibration} & {CAT.name, COFFEE.name}
    assert not set(samples.calibration) & set(samples.judging)
    edit_project(tmp_path, samples="private")
    (tmp_path / "private").mkdir()
    for name in ("red", "blue"):
        Image.new("RGB", (40, 40), name).save(tmp_path / "private" / f"{name}.PNG")
    private = gather_samples(load_project(tmp_path), tmp_path)
    assert np.array_equal(private.verification, samples.verification)


def test_pictures_that_the_model_cannot_tell_apart_are_refused(tmp_path):
    said = []
    with pytest.raises(TierwiseError, match="Every variant was left out"):
        source = models.save_timm_resnet(tmp_path)
        make_project(tmp_path, source, say=said.append, verify_images=[str(CAT)] * 2)
    assert "verify_images" in "".join(said)
