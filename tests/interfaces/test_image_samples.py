import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from oracle import Case, floats, ints, run
from toco_py import ConversionError, ImageFolder, UsageError
from toco_py.cli import main
from toco_py.samples import Samples

RGB = ints(8, 6, 3, low=0, high=256, dtype=np.uint8)
GREY = RGB[..., 0]
FILTERS = floats(3, 3, 3, 4)


def read(folder, shape, *scale, dtype=np.float32):
    case = Case(lambda x: x + x, np.zeros([size or 1 for size in shape], dtype), shapes=[shape])
    model = case.convert().imported
    return [x for (x,) in Samples(ImageFolder(folder, *scale), model, "--samples", finite=False).of(model[0])]


def network(first=lambda x: x):
    return Case(lambda x: tf.nn.conv2d(first(x), FILTERS, 1, "SAME"), floats(1, 8, 6, 3))


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for at in range(4):
        Image.fromarray(np.roll(RGB, at, 0)).save(folder / f"{at}.png")
    return folder


def test_every_kind_of_file_gives_the_same_pixels(tmp_path):
    grey = Image.fromarray(GREY)
    turned = Image.Exif()
    turned[0x0112] = 6
    grey.save(tmp_path / "grey.PNG")
    grey.convert("LA").save(tmp_path / "alpha.png")
    grey.convert("RGBA").save(tmp_path / "rgba.png")
    grey.convert("P").save(tmp_path / "palette.png", transparency=bytes(range(256)))
    grey.save(tmp_path / "misnamed.jpg", "PNG")
    grey.save(tmp_path / "old.bmp")
    grey.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    np.testing.assert_array_equal(read(tmp_path, [1, 8, 6, 3]), np.broadcast_to(GREY[..., None], (8, 1, 8, 6, 3)))


def test_jpeg_is_resized(tmp_path):
    for mode in ("RGB", "CMYK"):
        Image.new("RGB", (64, 40), (200, 100, 50)).convert(mode).save(tmp_path / f"{mode}.JPEG", quality=100)
    np.testing.assert_allclose(read(tmp_path, [1, 5, 7, 3]), np.broadcast_to([200, 100, 50], (2, 1, 5, 7, 3)), atol=2)
    assert read(tmp_path, [1, 10, None, 3])[0].shape == (1, 10, 16, 3)


def test_the_first_samples_span_the_subfolders_and_stray_files_are_passed_over(tmp_path):
    for level, name in enumerate(["cat/a.png", "dog/a.png", "cat/b.png", "dog/b.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (2, 2), level).save(tmp_path / name)
    for name in [".DS_Store", "cat/._a.png", "labels.txt", "__MACOSX/a.png", ".cache/a.png", "dog/Thumbs.db"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("no image")
    (tmp_path / "dog/up").symlink_to(tmp_path)
    assert [x.item() for x in read(tmp_path, [1, 1, 1, 1])] == [0, 1, 2, 3]
    assert [x.ravel().tolist() for x in read(tmp_path, [3, 1, 1, 1])] == [[0, 1, 2], [3, 0, 1]]


def test_a_huge_folder_is_sampled_evenly(tmp_path):
    for at in range(2000):
        (tmp_path / f"{at:04}.jpg").touch()
    files = ImageFolder(tmp_path).files
    assert sorted(files) == [str(tmp_path / f"{at:04}.jpg") for at in range(0, 2000, 4)]
    assert {int(path[-8:-4]) // 500 for path in files[:4]} == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ([None, None, None, 3], lambda x: x[None]),
        ([1, 8, 6, None], lambda x: x[None]),
        ([None, 3, 8, 6], lambda x: x.transpose(2, 0, 1)[None]),
        ([1, 3, None, None], lambda x: x.transpose(2, 0, 1)[None]),
        ([8, 6, 3], lambda x: x),
        ([3, 8, 6], lambda x: x.transpose(2, 0, 1)),
    ],
)
def test_layouts_with_a_mean_for_each_channel(photos, shape, arrange):
    got = read(photos, shape, [10, 20, 30], [2, 4, 8])[0]
    np.testing.assert_array_equal(got, arrange((RGB - np.float32([10, 20, 30])) / np.float32([2, 4, 8])))


@pytest.mark.parametrize("shape", [[None, 6, 6], [1, 6, 6], [6, 6], [None, 36]])
def test_grey_layouts_of_bytes(tmp_path, shape):
    Image.fromarray(GREY[:6]).save(tmp_path / "digit.png")
    (got,) = read(tmp_path, shape, dtype=np.uint8)
    assert got.dtype == np.uint8
    np.testing.assert_array_equal(got, GREY[:6].reshape([size or 1 for size in shape]))


@pytest.mark.parametrize(("kind", "offset"), [("INT8", 128), ("UINT8", 0)])
@pytest.mark.parametrize(("mean", "deviation"), [(0, 255), (128, 128), ([128] * 3, 128)])
def test_a_calibrated_model_takes_the_pixels(photos, kind, offset, mean, deviation):
    case = network()
    result = case.convert(inference_type=kind, calibration_data=photos, mean_values=mean, std_values=deviation)
    (want,) = case.expected([(RGB[None] - np.float32(mean)) / deviation])
    ((got,),) = run(result, "xnnpack", [[(RGB[None].astype(int) - offset).astype(kind.lower())]])
    real = result.model[0].graph.outputs[0].quantization.real(got)
    np.testing.assert_allclose(real, want, atol=0.02 * np.abs(want).max())


def test_calibration_covers_channels_of_different_means(photos):
    result = network().convert(inference_type="INT8", calibration_data=photos, mean_values=[0, 0, 200], std_values=50)
    low, high = result.model[0].graph.inputs[0].quantization.real(np.int8([-128, 127]))
    np.testing.assert_allclose([low, high], [(RGB[..., 2].min() - 200.0) / 50, RGB[..., :2].max() / 50], atol=0.04)


def test_calibration_needs_a_scale_unless_the_graph_has_one(photos):
    with pytest.raises(ConversionError, match="say how pixels are scaled"):
        network().convert(inference_type="INT8", calibration_data=photos)
    result = network(lambda x: x / 255).convert(inference_type="INT8", calibration_data=photos)
    assert result.model[0].graph.inputs[0].quantization.scale == pytest.approx(1, abs=0.02)


def test_the_command_validates_a_float_model_on_images(photos, tmp_path, capsys):
    (tmp_path / "graph.pb").write_bytes(network().data)
    files = [f"--input_file={tmp_path}/graph.pb", f"--output_file={tmp_path}/m.tflite", f"--validation_data={photos}"]
    assert main([*files, "--mean_values=1,2,3", "--std_values=60"]) == 0
    said = capsys.readouterr().err
    assert "4 samples" in said and "no effect" not in said


@pytest.mark.parametrize("length", [0, 20, 100])
def test_a_broken_file_is_named(photos, length):
    (photos / "2.png").write_bytes((photos / "2.png").read_bytes()[:length])
    with pytest.raises(ConversionError, match=r"2\.png: .*Remove or replace"):
        read(photos, [1, 8, 6, 3])


def test_mistakes(photos, monkeypatch):
    with pytest.raises(ConversionError, match="not an image of 1, 3 or 4 channels"):
        read(photos, [1, 8, 8, 8])
    with pytest.raises(ConversionError, match="each of the 3 channels"):
        read(photos, [1, 8, 6, 3], [1, 2])
    with pytest.raises(ConversionError, match="takes pixels unscaled"):
        read(photos, [1, 8, 6, 3], 128, dtype=np.uint8)
    with pytest.raises(UsageError, match="Multiply by 255"):
        read(photos, [1, 8, 6, 3], [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    with pytest.raises(ConversionError, match="one input"):
        Case(tf.add, floats(1, 8, 6, 3), floats(1, 8, 6, 3)).convert(inference_type="INT8", calibration_data=photos)
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ConversionError, match="needs Pillow"):
        read(photos, [1, 8, 6, 3])
