import errno
import os

import numpy as np
import pytest

from plait.cache.disk import DiskCache
from plait.cache.store import Store


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_entries_are_private_whatever_the_umask(tmp_path):
    previous = os.umask(0)
    try:
        DiskCache(tmp_path / "new", 1000).write("key", b"code")
    finally:
        os.umask(previous)
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0, 0]


def test_an_entry_that_others_could_write_is_not_read(tmp_path):
    cache = DiskCache(tmp_path, 1000)
    cache.write("key", b"code")
    assert cache.read("key") == b"code"
    files_in(tmp_path)[0].chmod(0o666)
    assert cache.read("key") is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_entry_is_not_read(tmp_path):
    cache = DiskCache(tmp_path, 1000)
    cache.write("key", b"code")
    os.chown(files_in(tmp_path)[0], 12345, 12345)
    assert cache.read("key") is None


def test_an_entry_under_another_name_is_not_read(tmp_path):
    cache = DiskCache(tmp_path, 1000)
    cache.write("one", b"1")
    cache.write("two", b"2")
    first, second = files_in(tmp_path)
    first.replace(second)
    assert (cache.read("one"), cache.read("two")) == (None, None)


def test_the_folder_is_bounded_and_keeps_what_is_used(tmp_path):
    cache = DiskCache(tmp_path, 2000)
    (tmp_path / "entries").mkdir()
    (notes := tmp_path / "entries" / "notes.txt").write_text("not ours")
    for number in range(40):
        cache.write(str(number), bytes(200))
        for path in files_in(tmp_path):
            os.utime(path, (0, path.stat().st_mtime - 10))
        assert cache.read("0") is not None
        assert cache.size() <= 2000
    assert cache.read("1") is None
    cache.clear()
    assert files_in(tmp_path) == [notes]


def test_a_failed_write_leaves_the_old_entry_and_no_litter(tmp_path, monkeypatch, caplog):
    cache = DiskCache(tmp_path, 1000)
    cache.write("key", b"old")

    def full_disk(descriptor, mode):
        os.write(descriptor, b"ne")
        os.close(descriptor)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fdopen", full_disk)
    cache.write("key", b"new")
    assert (cache.read("key"), len(files_in(tmp_path))) == (b"old", 1)
    assert "No space left" in caplog.text


@pytest.mark.parametrize("writable", [True, False])
def test_equal_weights_are_held_once(tmp_path, writable):
    (tmp_path / "file").touch()
    store = Store(tmp_path / ("folder" if writable else "file"))
    weights = np.arange(50_000, dtype=np.float32)
    first, second = store.put("a", [weights]), store.put("b", {"w": weights.reshape(2, -1).copy()})
    np.testing.assert_array_equal(first[0], weights)
    assert np.shares_memory(first[0], second["w"])
    assert not first[0].flags.writeable


def test_mapped_weights_hold_no_descriptors_and_outlive_their_files(tmp_path):
    store = Store(tmp_path)
    open_before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    arrays = store.put("many", [np.full(10_000, n, np.float32) for n in range(50)])
    assert len(os.listdir("/dev/fd")) <= open_before  # noqa: PTH208
    store.disk.clear()
    assert [array[-1] for array in arrays] == list(range(50))
