"""`save`, `load`, `preflight` and `Checkpointer` on a real S3 server, whose requests fail and wait."""

import itertools
import json
import os
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

from fsdplint.runtime import Checkpointer, CheckpointError, CheckpointWarning, load, preflight, save
from tests import s3
from tests.runtime.jobs import SOURCES, rank, succeed
from tests.runtime.test_checkpointer import names, run, saved, small
from tests.runtime.training import assert_same, build, local, train

FORMATS = ("sharded", "full")


def on_ranks_with(function, folder, bucket):
    succeed(function, folder, bucket=bucket, environment=s3.environment())


def number_at(url):
    load(state := small(-1), url)
    assert torch.all(state["model"].weight == state["number"])
    return state["number"]


def folders(url):
    return sorted({key.partition("/")[0] for key in s3.contents(url)})


def resumes(bucket, environment):
    os.environ.update(environment)
    expected = local(train(build("fsdp2"), 5))
    first = build("fsdp2")
    for format in FORMATS:
        preflight(first, bucket, format)
    assert s3.contents(bucket) == []
    for _, format in itertools.product(range(2), FORMATS):
        save(train(first, 1), f"{bucket}/{format}", format)
    assert len(s3.contents(bucket)) == 5
    for format, steps in zip(FORMATS, (2, 1), strict=True):
        fresh = build("fsdp2", start=50)
        load(fresh, Path(f"{bucket}/{format}"))  # which loses a slash
        assert_same(local(train(fresh, steps)), expected)
    run(build("fsdp2"), 3, f"{bucket}/run", every=1, keep=1)
    assert_same(local(run(build("fsdp2", start=50), 5, f"{bucket}/run/", every=1, keep=2)), expected)
    assert folders(f"{bucket}/run") == names(4, 5) and os.listdir() == []


def test_a_resume_is_exact(tmp_path, bucket):
    on_ranks_with(resumes, tmp_path, bucket)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_stock_dcp_and_inspect_read_it_and_nothing_was_renamed(bucket):
    saved(f"{bucket}/run", 1, 2)
    dcp.load(state := {"number": 0}, checkpoint_id=f"{bucket}/run/step-00000002")
    assert state["number"] == 2
    command = [sys.executable, "-m", "fsdplint", "inspect", f"{bucket}/run", "--output-format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONPATH": SOURCES})
    assert done.returncode == 0 and "step-00000002" in json.dumps(json.loads(done.stdout)), done
    s3.requests()
    save(small(3), f"{bucket}/run/step-00000002")
    puts = [line for line, _ in s3.requests() if line.startswith("PUT") and ".distcp" in line]
    assert len(puts) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_of_several_parts_has_its_checksum_and_a_failed_part_leaves_nothing(bucket, format, monkeypatch):
    import fsspec

    monkeypatch.setitem(fsspec.config.conf, "s3", {"default_block_size": 5 << 20})
    state = {"big": torch.rand(4_500_000)}
    save(state, f"{bucket}/last", format)
    before = s3.contents(bucket)
    s3.inject(s3.fault("partNumber=2", 403))
    with pytest.raises(CheckpointError, match=r"cannot write s3://.*Injected"):
        save({"big": state["big"] + 1}, f"{bucket}/last", format)
    load(loaded := {}, f"{bucket}/last")
    assert torch.equal(loaded["big"], state["big"]) and s3.contents(bucket) == before


@pytest.mark.filterwarnings("ignore::fsdplint.runtime.CheckpointWarning")
@pytest.mark.parametrize("carried_out", [False, True])
def test_a_store_that_fails_from_any_change_on_keeps_one_whole_checkpoint(bucket, carried_out):
    """With `carried_out`, the first of the failures is one whose answer alone was lost."""
    number, outcomes = itertools.count(1), set()
    for moment in itertools.count():
        save(small(old := next(number)), f"{bucket}/last")
        assert len(s3.contents(bucket)) == 3
        first = s3.fault("PUT|DELETE", 403, skip=moment, times=1, carried_out=carried_out)
        s3.inject(first, s3.fault("PUT|DELETE", 403, skip=moment))
        try:
            save(small(new := next(number)), f"{bucket}/last")
            outcome = {new}
        except CheckpointError:
            outcome = {old, new} if carried_out else {old}
        s3.inject()
        found = number_at(f"{bucket}/last")
        assert found in outcome
        outcomes.add(found == new)
        if found == new and len(s3.contents(bucket)) == 3:
            break
    assert outcomes == {False, True}


def test_a_failed_read_is_neither_damage_nor_an_empty_run(bucket):
    saved(bucket, 1, 2)
    for moment in itertools.count():
        state = small(-1)
        s3.inject(s3.fault("GET|HEAD", 403, skip=moment, times=1))
        try:
            with Checkpointer(state, bucket) as checkpoints:
                assert checkpoints.resume() == state["number"] == 2
                if len(s3.requests()) < moment:
                    break
        except CheckpointError as error:
            assert "PermissionError" in str(error) and "damaged" not in str(error) and state["number"] == -1
        s3.requests()
    assert moment > 10


def test_requests_that_fail_once_are_made_again(bucket):
    s3.inject(s3.fault(r"PUT.*distcp", 503, times=2), s3.fault(r"PUT.*\.metadata", 500, times=1, carried_out=True))
    saved(bucket, 1)
    assert number_at(f"{bucket}/step-00000001") == 1 and len(s3.contents(bucket)) == 3


def slow_and_failing(bucket, environment):
    os.environ.update(environment)
    state = train(build("fsdp2"), 1)
    with Checkpointer(state, bucket, keep=1, timeout=30) as checkpoints:
        checkpoints.save(1)
        checkpoints.wait()
        s3.inject(s3.fault(r"PUT.*__1_.*distcp", 403, delay=3))
        dist.barrier()
        checkpoints.save(2)
        with pytest.raises(CheckpointError, match=r"Step 2 was not saved.*rank 1.*PermissionError"):
            for step in range(3, 3000):
                train(state, 1)
                assert rank() or checkpoints.steps() == [1]
                checkpoints.after_step(step)
        train(state, 1)  # the ranks are still in step
        assert folders(bucket) == names(1)
        dist.barrier()
    s3.inject(s3.fault(r"PUT.*__1_.*distcp", delay=6))
    with pytest.raises(CheckpointError, match="rank 1 did not finish writing within 3 s"):
        save(state, f"{bucket}/step-00000001", timeout=3)
    time.sleep(4 * (rank() == 0))
    load(state, f"{bucket}/step-00000001")
    assert state["step"] == 1


def test_a_slow_request_holds_up_no_step_and_its_failure_reaches_all_ranks(tmp_path, bucket):
    on_ranks_with(slow_and_failing, tmp_path, bucket)


def test_a_refused_deletion_is_a_warning(bucket):
    s3.inject(s3.fault("DELETE", 403))
    with pytest.warns(CheckpointWarning, match="cannot delete"):
        saved(bucket, 1, 2, keep=1)
    s3.inject()
    assert folders(saved(bucket, 3, keep=1)) == names(3)


def test_a_root_that_cannot_be_written_shows_at_the_resume_unless_the_job_only_reads(bucket):
    saved(f"{bucket}//run", 1)
    s3.inject(s3.fault("PUT|DELETE", 403))
    with Checkpointer(small(), f"{bucket}/run") as checkpoints:
        assert checkpoints.resume() == 1
    with Checkpointer(small(), f"{bucket}/run", every=9) as checkpoints, pytest.raises(CheckpointError, match="write"):
        checkpoints.resume()


def test_damage_is_passed_over(bucket):
    fs = s3.filesystem()
    [shard] = fs.glob(f"{saved(bucket, 1, 2)}/step-00000002/*.distcp")
    fs.pipe(shard, fs.cat(shard)[::-1])
    with Checkpointer(small(), bucket) as checkpoints, pytest.warns(CheckpointWarning, match="is damaged"):
        assert checkpoints.resume() == 1


def test_only_a_checkpoint_of_the_same_format_is_replaced(bucket):
    s3.filesystem().pipe({f"{bucket}/data/train.jsonl": b"{}", f"{bucket}/notes": b"mine"})
    for format in FORMATS:
        save({}, f"{bucket}/{format}", format)
    before = s3.contents(bucket)
    for format, other in zip(FORMATS, reversed(FORMATS), strict=True):
        for name, words in (("data", "not a checkpoint"), ("notes", "not a checkpoint"), (other, "other format")):
            with pytest.raises(CheckpointError, match=words):
                save({}, f"{bucket}/{name}", format)
        with pytest.raises(CheckpointError, match="whole bucket"):
            save({}, bucket, format)
    assert s3.contents(bucket) == before


def refusals(url):
    for call in (save, load, preflight, lambda state, root: Checkpointer(state, root).resume()):
        with pytest.raises(CheckpointError) as raised:
            call(small(), url)
        yield "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("gs://bucket/run", "install gcsfs"),
        ("s4://bucket/run", "no driver"),
        (f"s3://{s3.KEY}:{s3.SECRET[::-1]}@bucket/run", "holds credentials"),
        (f"s3://bucket/run?signature={s3.SECRET[::-1]}", "holds credentials"),
    ],
    ids=range(4),
)
def test_a_url_that_cannot_be_used(bucket, url, words):
    assert all(words in text and s3.SECRET[::-1] not in text for text in refusals(url))


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("AWS_ACCESS_KEY_ID", "AKIANOTKNOWNTHERE000", "Check the credentials"),
        ("AWS_SESSION_TOKEN", "pasted-with-a-line-end\nin-it", "cannot "),
    ],
)
def test_credentials_that_are_refused(bucket, monkeypatch, variable, value, words):
    import s3fs

    monkeypatch.setenv(variable, value)
    s3fs.S3FileSystem.clear_instance_cache()
    try:
        for text in refusals(f"{bucket}/run"):
            assert words in text and s3.SECRET not in text and value.split()[0] not in text
    finally:
        s3fs.S3FileSystem.clear_instance_cache()


def test_a_missing_bucket_is_named_before_the_first_step(bucket):
    with Checkpointer(small(), f"{bucket}-typo/run") as checkpoints, pytest.raises(CheckpointError, match="not exist"):
        checkpoints.resume()


def test_no_file_holds_a_secret_or_the_url(bucket):
    fs = s3.filesystem()
    data = b"".join(fs.cat(fs.find(saved(bucket, 1))).values())
    assert data and not any(text.encode() in data for text in (s3.SECRET, s3.KEY, bucket[5:], "127.0.0.1"))


def test_a_file_url_is_a_path(tmp_path):
    save(small(1), f"file://{tmp_path}/last")
    assert number_at(tmp_path / "last") == 1
