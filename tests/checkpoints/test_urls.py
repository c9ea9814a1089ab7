"""Checkpoints on a real S3 server, and saves that are under way."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file

from fsdplint.checkpoints import listing, remote
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.remote import Changed, locate
from fsdplint.checkpoints.verdict import examine
from fsdplint.runtime import save
from tests import s3
from tests.checkpoints.asking import compared, flip, invoke, invoke_diff, refusal, report
from tests.ranks import ROOT

MARKER = ".{}.fsdplint-tmp-0123456789ab"


def upload(folder, url):
    store = s3.filesystem()
    for file in folder.rglob("*"):
        if file.is_file():
            store.pipe_file(f"{url}/{file.relative_to(folder).as_posix()}", file.read_bytes())
    s3.requests()
    return url


def same(path, url):
    """The report, once it is known to be the same at both places."""
    here, there = (invoke(each, "--output-format", "json") for each in (path, url))
    assert (there.exit_code, there.output.replace(url, str(path))) == (here.exit_code, here.output)
    return json.loads(there.stdout or "null")


def failure(result):
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.output
    assert s3.SECRET not in result.stderr
    return result.stderr


def command(*arguments, without=(), **variables):
    """In a process of its own, since a driver keeps its first credentials."""
    script = f"import sys; sys.modules.update(dict.fromkeys({without})); from fsdplint.cli import main; main()"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "rules")]), **variables}
    environment = {name: value for name, value in environment.items() if value is not None}
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=environment)


@pytest.fixture
def run(guarded, tmp_path):
    for step in (500, 1000):
        shutil.copytree(guarded / "sharded", tmp_path / "run" / f"step-{step:08}")
    return tmp_path / "run"


def test_what_torch_writes(native, bucket):
    upload(native, bucket)
    names = ["dcp", "dcp-no-collectives", "scattered0", "nan-dcp-safetensors", "hf-consolidated", "hf-shards"]
    names += ["ddp.pt", "failed.pt", "fsdp2-shard.pt", "fsdp2-1.pt", "step0.pt", "flat-rank0.pt"]
    for name in [*names, "absent.pt", "absent/last.pt", "dcp/.metadata"]:
        same(native / name, f"{bucket}/{name}")
    assert compared(f"{bucket}/dcp", native / "dcp-safetensors")["verdict"] == "equal"
    assert compared(native / "nan-dcp", f"{bucket}/dcp", "--only", "model")["differences"]


def test_folders_of_files(tmp_path, bucket):
    weights = {"weight": torch.ones(2, 2)}
    for name in ("hub/checkpoint-5", "speed/global_step5", "step-7.ckpt", "hub/logs"):
        (tmp_path / name).mkdir(parents=True)
    for folder in ("hub", "hub/checkpoint-5"):
        save_file(weights, tmp_path / folder / "model.safetensors")
        (tmp_path / folder / "trainer_state.json").write_text('{"global_step": 6}')
    (tmp_path / "hub" / "logs" / "a b#[1]*.txt").write_text("loss")
    (tmp_path / "hub" / "extra.npy").write_bytes(bytes(9))
    torch.save({"module": weights}, tmp_path / "speed" / "global_step5" / "mp_rank_00_model_states.pt")
    (tmp_path / "speed" / "latest").write_text("global_step5")
    dcp.save({"state_dict": weights}, checkpoint_id=tmp_path / "step-7.ckpt", no_dist=True)
    torch.save({"epoch": 1}, tmp_path / "step-7.ckpt" / "meta.pt")
    torch.save({**weights, "step": 1}, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    upload(tmp_path, f"{bucket}/all")
    s3.filesystem().call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="all/hub/")  # as consoles do
    for name in ("hub", "speed", "step-7.ckpt", "legacy.pt"):
        assert same(tmp_path / name, f"{bucket}/all/{name}")["contents"]
        assert compared(tmp_path / name, f"{bucket}/all/{name}/")["verdict"] == "equal"
    assert len(same(tmp_path, f"{bucket}/all")["checkpoints"]) == 4


def test_a_run_with_damage(run, guarded, bucket):
    flip(next((run / "step-00001000").glob("__1_*")), offset=10)  # only the guard's checksum covers this
    next(shutil.copytree(guarded / "sharded", run / "step-00001500").glob("__0_*")).unlink()
    (shutil.copytree(guarded / "sharded", run / "step-00002000") / ".metadata").write_bytes(b"no pickle")
    (run / "step-00002500").write_bytes(b"")
    document = same(run, upload(run, bucket))
    assert [member["sound"] for member in document["checkpoints"]] == [True, False, False, False]
    assert document["newest_resumable"] == f"{bucket}/step-00000500"


def test_checkpoints_without_numbers_are_ordered_by_their_times(tmp_path, bucket):
    torch.save({"weight": torch.ones(1)}, tmp_path / "best.pt")
    dcp.save({"weight": torch.ones(1)}, checkpoint_id=tmp_path / "last", no_dist=True)
    assert report(upload(tmp_path, bucket))["ordered_by"] == "the time of writing"
    assert locate(f"{bucket}/last").lstat().st_mtime_ns > 0


def test_a_checkpointers_step_is_its_name(run):
    summary = report(run / "step-00000500")["summary"]
    assert (summary["step"], summary["step_source"], summary["resume"]["lacks"]) == (500, "its name", [])


@pytest.mark.parametrize("left", ["*.distcp", "fsdplint.json", None])
def test_an_unfinished_save_or_deletion(run, guarded, bucket, left):
    newest = run / "step-00001500"
    for file in (guarded / "sharded").glob(left or "nothing"):
        newest.mkdir(exist_ok=True)
        shutil.copy(file, newest)
    for name in (newest.name, "step-00001000"):  # the second is being replaced, and is whole
        (run / MARKER.format(name)).mkdir()
        s3.filesystem().pipe_file(f"{bucket}/run/{MARKER.format(name)}", b"")
    url = upload(run, f"{bucket}/run")
    document = same(run, url)
    assert [(each["step"], each["sound"], each["unfinished"]) for each in document["checkpoints"]] == [
        (500, True, False),
        (1000, True, False),
        (1500, False, True),
    ]
    for place in (run, url):
        result = invoke(place)
        assert (result.exit_code, "unfinished: a save or a deletion" in result.output) == (0, True)
        assert "it is unfinished" in refusal(f"{place}/{newest.name}")
        assert "it is unfinished" in failure(invoke_diff(f"{place}/{newest.name}", run / "step-00000500"))


def test_a_run_whose_first_save_is_unfinished_has_no_verdict(tmp_path):
    (tmp_path / MARKER.format("step-00000500")).mkdir()
    assert "step 500    unfinished" in refusal(tmp_path)


def test_without_a_marker_an_absent_index_is_damage(run, bucket):
    (run / "step-00001000" / ".metadata").unlink()
    assert same(run, upload(run, bucket))["findings"][0]["name"] == "missing-data"


def test_a_save_that_ends_and_a_deletion_during_the_listing(run, guarded, bucket):
    shutil.copytree(guarded / "sharded", run / "step-00001500", ignore=shutil.ignore_patterns(".metadata"))
    (run / MARKER.format("step-00001500")).touch()
    path, store = locate(upload(run, f"{bucket}/run")), s3.filesystem()
    assert listing.is_run(path)
    upload(guarded / "sharded", f"{path}/step-00001500")
    store.rm([f"{path}/{MARKER.format('step-00001500')}", f"{path}/step-00000500"], recursive=True)
    found = listing.list_run(path, Limits())
    assert (found.status, [member.is_unfinished for member in found.members]) == (0, [True, False, True])


def test_a_file_that_is_replaced_while_it_is_read_is_not_called_damaged(tmp_path, bucket):
    torch.save({"weight": torch.rand(2**18)}, tmp_path / "last.pt")
    path = locate(f"{upload(tmp_path, bucket)}/last.pt")
    path.open().read(1)
    torch.save({"weight": torch.rand(2**18)}, tmp_path / "last.pt")
    upload(tmp_path, bucket)
    with pytest.raises(Changed, match="replaced"):
        examine(path, Limits())


@pytest.mark.parametrize("name", ["sharded", "full.pt"])
def test_the_data_is_fetched_once_in_few_requests(tmp_path, bucket, monkeypatch, name):
    for bound in ("_MOST_AHEAD", "_MOST_KEPT"):  # so that 10 MB is more than stays in memory
        monkeypatch.setattr(remote, bound, getattr(remote, bound) // 16)
    state = {f"layer{number}.weight": torch.full((2**15,), float(number)) for number in range(80)}
    save({"model": state}, tmp_path / name, format=name.removesuffix(".pt"))
    document = report(f"{upload(tmp_path, bucket)}/{name}")
    requests = s3.requests()
    assert document["findings"] == []
    assert len(requests) < 30
    assert sum(size for _, size in requests) < 1.05 * document["bytes"]


def test_a_folder_is_listed_once(run, bucket):
    report(upload(run, f"{bucket}/run"))
    lines = [line for line, _ in s3.requests()]
    assert len(lines) == len(set(lines)) == 2 + 3 + 2 * 4  # what the URL is, the folders, and the files


def test_no_failed_request_is_taken_for_damage_or_overlooked(run, bucket):
    torch.save({"weight": torch.ones(2**16)}, run / "step-1.pt")
    shutil.rmtree(run / "step-00001000")
    url = upload(run, f"{bucket}/run")
    for ask in (lambda: invoke(url), lambda: invoke_diff(f"{url}/step-1.pt", f"{url}/step-00000500")):
        ask()
        for number in range(len(s3.requests())):
            s3.inject(s3.fault("", 403, times=1, skip=number))
            assert "access was refused" in failure(ask())
        s3.requests()


@pytest.mark.parametrize("status", [500, 503])
def test_a_server_that_fails(run, bucket, status):
    url = upload(run, bucket)
    s3.inject(s3.fault("distcp", status, times=1), s3.fault("metadata", delay=0.1))
    assert invoke(url).exit_code == 0
    s3.inject(s3.fault("distcp", status))
    assert "distcp: a request failed" in failure(invoke(url, "--output-format", "json"))


def test_urls_that_lead_nowhere(bucket):
    assert "bucket does not exist" in failure(invoke(f"{bucket}-absent/run"))
    assert "No such file" in failure(invoke(f"{bucket}/run"))
    assert "no driver" in failure(invoke("nosuchstore://bucket/run"))
    for url in (bucket.replace("//", "//me:hunter2@"), f"{bucket}/run?signature=hunter2"):
        for said in map(failure, (invoke(url), invoke_diff(bucket, url))):
            assert "holds credentials" in said and "hunter2" not in said


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"AWS_ACCESS_KEY_ID": "AKIAUNKNOWN000000000"}, "access was refused"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "Unable to locate credentials"),
        ({"AWS_SESSION_TOKEN": "hunter2hunter2\nx"}, "a request failed"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:{port}", "AWS_MAX_ATTEMPTS": "1"}, "Could not connect"),
        ({"without": ("s3fs",)}, "Install s3fs"),
    ],
)
def test_a_client_that_is_not_set_up(bucket, setting, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        setting = {name: v.format(port=port) if isinstance(v, str) else v for name, v in setting.items()}
        result = command("inspect", f"{bucket}/run", **setting)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert cause in result.stderr
    assert s3.SECRET not in result.stderr and "hunter2" not in result.stderr


def test_a_path_on_disk_needs_no_fsspec(run):
    assert command("inspect", str(run), without=("fsspec", "upath")).returncode == 0
    assert invoke(run.as_uri()).exit_code == 0
