import os
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from making import idx_files, mnist_c_folder

from cnnlab.data.cifar import Cifar10, Cifar100
from cnnlab.data.folders import as_folder
from cnnlab.data.mnist import FashionMnist, Mnist
from cnnlab.data.mnist_c import MnistC
from cnnlab.errors import UserError

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 32, 32, 3), np.uint8)
LABELS = np.arange(20) % 2


def cifar_folder(kind, binary):
    folder, planes = Path("parent/batches"), PIXELS.transpose(0, 3, 1, 2).reshape(20, -1)
    folder.mkdir(parents=True)
    for name in (*kind.batches["train"], *kind.batches["test"]):
        if binary:
            coarse = [LABELS * 0] * (kind is Cifar100)
            np.column_stack([*coarse, LABELS, planes]).astype(np.uint8).tofile(
                folder / f"{name}.bin"
            )
        else:
            batch = {"data": planes, f"{kind.key_prefix}labels": LABELS.tolist()}
            (folder / name).write_bytes(pickle.dumps(batch, protocol=2))
    if binary:
        (folder / kind.binary_names).write_text("no\n010\n\n")
    else:
        (folder / kind.pickled_names).write_bytes(
            pickle.dumps({f"{kind.key_prefix}label_names": ["no", "010"]})
        )
    return folder


@pytest.mark.parametrize("kind", [Cifar10, Cifar100])
@pytest.mark.parametrize("binary", [False, True])
def test_cifar_reads_alike_from_folder_parent_and_archive(kind, binary):
    folder = cifar_folder(kind, binary)
    archive = shutil.make_archive("copy", "gztar", "parent")
    for path in (folder, folder.parent, archive):
        splits = kind(path=path).splits
        assert splits.classes == ["no", "010"]
        assert np.array_equal(splits.test.load(), PIXELS)
        assert np.array_equal(splits.test.labels, LABELS)
        assert len(splits.val) and not set(splits.val.ids) & set(splits.train.ids)
        assert len(splits.train) + len(splits.val) == 20 * len(kind.batches["train"])


def test_a_pickle_cannot_run_what_it_names():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    folder = cifar_folder(Cifar10, binary=False)
    (folder / "data_batch_2").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(UserError, match=r"data_batch_2.*mkdir"):
        Cifar10(path=folder).read()
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("name", "keep"), [("data_batch_3", 5000), ("test_batch.bin", 5000), ("data_batch_3.bin", 3073)]
)
def test_a_cut_off_cifar_file_is_named(name, keep):
    folder = cifar_folder(Cifar10, binary=name.endswith(".bin"))
    os.truncate(folder / name, keep)
    with pytest.raises(UserError, match=f"{name.removesuffix('.bin')}.*cut off"):
        Cifar10(path=folder).read()


@pytest.mark.parametrize("zipped", [False, True])
def test_each_idx_set_finds_its_own_files_in_torchvisions_layout(zipped):
    expected = {
        Mnist: idx_files("root/MNIST/raw", zipped, 0),
        FashionMnist: idx_files("root/FashionMNIST/raw", zipped, 1),
    }
    for kind, arrays in expected.items():
        for where in (
            {"path": "root"},
            {"data_dir": "root"},
            {"path": f"root/{kind.torchvision_name}/raw"},
        ):
            assert np.array_equal(
                kind(**where).splits.test.load()[..., 0], arrays["t10k-images-idx3-ubyte"]
            )


@pytest.mark.parametrize(
    ("kind", "other"),
    [(Mnist, "FashionMNIST/raw"), (Mnist, "fashion-mnist"), (FashionMnist, "mnist")],
)
def test_one_idx_set_is_never_substituted_for_the_other(kind, other):
    idx_files(f"root/{other}")
    with pytest.raises(UserError, match=f"does not hold {kind.torchvision_name}"):
        kind(path="root").read()
    arrays = idx_files(f"root/{kind.folder_name}", seed=1)
    assert np.array_equal(
        kind(path="root").splits.test.load()[..., 0], arrays["t10k-images-idx3-ubyte"]
    )


@pytest.mark.parametrize("zipped", [False, True])
def test_a_cut_off_idx_file_is_named(zipped):
    idx_files("mnist", zipped)
    os.truncate(next(Path("mnist").glob("train-images*")), 999)
    with pytest.raises(UserError, match=r"train-images.*cut off"):
        Mnist(path="mnist").read()


@pytest.mark.parametrize("val_from", ["random", "end"])
def test_a_digit_is_on_the_same_side_in_every_mnist_c_folder(val_from):
    splits = MnistC(path=mnist_c_folder("c"), val_from=val_from).splits
    train, val = (
        {image.split("/")[-1] for image in side.ids} for side in (splits.train, splits.val)
    )
    assert not train & val and len(splits.val) == 3 * len(val)


def test_mnist_c_takes_chosen_folders_and_lists_them_for_a_wrong_one():
    root = mnist_c_folder("c")
    assert set(MnistC(path=root, corruptions=["fog"]).splits.test.corruptions) == {"fog"}
    with pytest.raises(UserError, match="fog, identity, rotate"):
        MnistC(path=root, corruptions=["frog"]).read()


def test_archives_cannot_climb_out_of_their_folder():
    Path("file").write_text("x")
    with zipfile.ZipFile("bad.zip", "w") as archive:
        archive.writestr("../escaped", "x")
    with tarfile.open("bad.tar", "w") as archive:
        archive.add("file", "../escaped")
    for name in ("bad.zip", "bad.tar"):
        with pytest.raises(UserError, match="climbs out"):
            as_folder(Path(name))
    assert not list(Path(os.environ["CNNLAB_CACHE"]).rglob("escaped"))


def test_a_cut_off_archive_is_named():
    cifar_folder(Cifar10, binary=True)
    for kind in ("gztar", "zip"):
        os.truncate(archive := shutil.make_archive("copy", kind, "parent"), 20_000)
        with pytest.raises(UserError, match=r"copy.* is cut off"):
            Cifar10(path=archive).read()


def test_real_cifar10_is_the_same_in_both_versions(real_data):
    binary, python = (
        Cifar10(path=real_data / name).splits for name in ("cifar10", "cifar10-python")
    )
    assert [len(side) for side in binary.sides.values()] == [45_000, 5_000, 10_000]
    assert binary.fingerprint() == python.fingerprint()
