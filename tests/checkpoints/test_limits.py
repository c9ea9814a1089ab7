"""Input past the limits is refused, and odd input inside them ends in a verdict."""

import pickle
import zipfile

import pytest

from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.verdict import examine
from tests.checkpoints.asking import findings, invoke, refusal


@pytest.fixture
def archive(tmp_path):
    def write(data, **records):
        with zipfile.ZipFile(tmp_path / "odd.pt", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
            for name, content in {"data.pkl": data, "version": b"3\n", **records}.items():
                zipped.writestr(f"odd/{name}", content)
        return tmp_path / "odd.pt"

    return write


def test_large_pickle_is_refused_until_it_is_trusted(archive):
    path = archive(pickle.dumps("x" * 2**26, 2))
    assert "past the limit of 67,108,864 bytes" in refusal(path)
    assert invoke(path, "--no-limits").exit_code == 0


def test_deep_nesting(archive):
    assert "100 levels" in refusal(archive(b"\x80\x02" + b"]" * 50_000 + b"a" * 49_999 + b"."))


def test_shared_containers_count_in_full(archive):
    value = [{}]
    for _ in range(60):
        value = [value, value]
    assert "1,000,000 entries" in refusal(archive(pickle.dumps(value, 2)))


@pytest.mark.parametrize("limits", [Limits(instructions=100), Limits(inflated_bytes=1000)])
def test_other_limits(archive, limits):
    with pytest.raises(Refusal, match="past the limit"):
        examine(archive(pickle.dumps(list(range(200)), 2), extra=bytes(10_000)), limits)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\x80\x02Nr\xff\xff\xff\x7f.", []),  # a memo index that makes the stock unpickler allocate gigabytes
        (b"\x80\x02}N" + b"\x85" * 50_000 + b"Ns.", []),  # a key whose hash would overflow the C stack
        (b"\x80\x04\x8e" + (2**62).to_bytes(8, "little") + b".", [("damaged-data",)]),  # more bytes than there are
    ],
    ids=["memo", "key", "length"],
)
def test_pickles_that_harm_the_stock_reader(archive, data, expected):
    assert findings(archive(data)) == expected
