"""The process that holds the imported libraries and forks ranks. One JSON line in per job, one out."""

import atexit
import contextlib
import gc
import json
import os
import random
import runpy
import signal
import socket
import sys
import threading
import time
import traceback

from tests.ranks import devices


def serve():
    # Libraries print while they load, so the protocol gets descriptors of its own.
    with os.fdopen(os.dup(0)) as requests, os.fdopen(os.dup(1), "w") as answers:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for line in requests:
            job = json.loads(line)
            devices.preload(job["family"])
            gc.freeze()
            print(json.dumps(launch(job, inherited=(requests, answers))), file=answers, flush=True)
    os._exit(0)  # unloading torch takes longer than most jobs


def launch(job, inherited):
    with socket.socket() as reservation:
        # Bound but not listening: rank 0 can take the port, and no other job is given it.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        if sys.platform != "linux":
            reservation.close()
        pids = []
        for rank in range(job["ranks"]):
            if (pid := os.fork()) == 0:
                for stream in (*inherited, reservation):
                    stream.close()
                os._exit(be_rank(job, rank, port))
            pids.append(pid)
        return wait(pids, job["limit"])


def wait(pids, limit):
    deadline = time.monotonic() + limit
    codes = {}
    try:
        while len(codes) < len(pids) and time.monotonic() < deadline:
            time.sleep(0.02)
            for pid in set(pids) - set(codes):
                ended, status = os.waitpid(pid, os.WNOHANG)
                if ended:
                    codes[pid] = os.waitstatus_to_exitcode(status)
    finally:
        stuck = set(pids) - set(codes)
        for pid in stuck:
            os.kill(pid, signal.SIGKILL)
            codes[pid] = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return {"codes": [codes[pid] for pid in pids], "stopped": bool(stuck)}


def be_rank(job, rank, port):
    log = os.open(os.path.join(job["logs"], str(rank)), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    atexit._clear()  # the server's handlers are not this rank's
    code = 0
    try:
        run_script(job, rank, port)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        traceback.print_exc()
        sys.last_value = error  # as the interpreter leaves it for exit handlers
        code = 1
    # What the interpreter does at exit, without its slow teardown of modules.
    with contextlib.suppress(BaseException):
        threading._shutdown()
        atexit._run_exitfuncs()
    return code


def run_script(job, rank, port):
    os.chdir(job["folder"])
    per_node = job["ranks"] // job["nodes"]
    place = {
        "RANK": rank,
        "WORLD_SIZE": job["ranks"],
        "LOCAL_RANK": rank % per_node,
        "LOCAL_WORLD_SIZE": per_node,
        "GROUP_RANK": rank // per_node,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    if job["config"]:
        os.environ.update(devices.launcher_environment(job["config"], job["script"], job["ranks"]))
    os.environ.update({name: str(value) for name, value in {**place, **job["env"]}.items()})
    reseed()
    devices.adapt(job["family"], job["timeout"])
    sys.dont_write_bytecode = True  # a fixed file may have the size and the time of the one it replaces
    sys.argv = [job["script"], *job["args"]]
    sys.path.insert(0, os.path.dirname(os.path.abspath(job["script"])))
    exec(job["prelude"], {"__name__": "prelude"})
    devices.connect(job["family"])
    runpy.run_path(job["script"], run_name="__main__")


def reseed():
    """Separate processes start from separate random states; forks do not."""
    sys.modules["torch"].manual_seed(random.getrandbits(32))
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()


if __name__ == "__main__":
    serve()
