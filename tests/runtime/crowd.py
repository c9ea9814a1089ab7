"""Many ranks as threads of one process. They run the real code on a real `TCPStore`, whose requests are counted."""

import collections
import contextlib
import logging.handlers
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import torch.distributed as dist

from fsdplint_rules.facts import Job
from fsdplint_runtime.coordination import coordinator, polling
from fsdplint_runtime.errors import CheckpointError
from fsdplint_runtime.watch import presence
from fsdplint_runtime.watch.peers import Peers
from fsdplint_runtime.watch.probes import Call
from fsdplint_runtime.watch.reporter import Options, Reporter


@dataclass
class Traffic:
    """A poll repeats a request that its thread has made before. How many there are depends on how long a wait lasts."""

    requests: int = 0
    bytes: int = 0  # of keys and values, in both directions
    polls: int = 0
    large_polls: collections.Counter = field(default_factory=collections.Counter)  # by thread
    warnings: list = field(default_factory=list)
    errors: list = field(default_factory=list)


def _counted(name):
    def request(self, *arguments):
        result = getattr(self.server, name)(*arguments)
        self.record(name, arguments, result)
        return result

    return request


class CountingStore(dist.Store):
    def __init__(self):
        super().__init__()
        self.server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        self.traffic, self.asked = Traffic(), collections.Counter()
        self._lock, self._thread = threading.Lock(), threading.local()

    set, get, add, check, wait = map(_counted, ("set", "get", "add", "check", "wait"))
    append, compare_set, deleteKey = map(_counted, ("append", "compare_set", "delete_key"))
    multi_get, multi_set = map(_counted, ("multi_get", "multi_set"))

    def record(self, name, arguments, result):
        seen, request = vars(self._thread).setdefault("seen", {}), (name, repr(arguments))
        size = _size(arguments) + _size(result)
        with self._lock:
            if request in seen:
                self.traffic.polls += 1
                if size > 256:
                    self.traffic.large_polls[threading.current_thread()] += 1
            else:
                seen[request] = True
                self.traffic.requests += 1
                self.traffic.bytes += size
                self.asked[name, str(arguments[0])] += 1

    def wait_until(self, name, ending, count):
        """Until so many threads have made a request for a key that ends so."""
        deadline = time.monotonic() + 200
        while sum(n for (op, key), n in self.asked.copy().items() if op == name and key.endswith(ending)) < count:
            assert time.monotonic() < deadline, (name, ending, count)
            time.sleep(0.1)


def _size(value):
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8


@contextlib.contextmanager
def _counting():
    coordinator._NOTICE = 0  # every wait is one that lasts
    coordinator._GRACE, polling._RATE = 100, 500  # one process does the work of all
    sys.setswitchinterval(1)  # or the threads spend their time asking for the interpreter's lock
    store, log = CountingStore(), logging.handlers.BufferingHandler(sys.maxsize)
    dist.init_process_group("gloo", store=store, rank=0, world_size=1)
    logger, store.traffic = logging.getLogger("fsdplint"), Traffic()
    logger.addHandler(log)
    try:
        yield store
    finally:
        logger.removeHandler(log)
        store.traffic.warnings = [record.getMessage() for record in log.buffer]
        dist.destroy_process_group()


def _coordinator(call, rank, size):
    member = coordinator.Coordinator(call, 300)
    member.rank, member.size, member._present = rank, size, size
    return member


def slow_save(size):
    """A rendezvous, an answer for each rank, and a stage in which all ranks wait for rank 0."""
    with _counting() as store, ThreadPoolExecutor(size) as pool:

        def be(rank):
            with _coordinator("save", rank, size) as member:
                member.each("the rendezvous", lambda: None)
                assert member.deal("planning", lambda: rank, lambda ranks: [-each for each in ranks]) == -rank
                member.lead("writing", lambda: store.wait_until("add", "writing in `save`", size - 1))

        list(pool.map(be, range(size)))
    return store.traffic


def missed_save(size):
    """Every other rank never calls. The rest give up together, once all of them wait."""
    with _counting() as store, ThreadPoolExecutor(size) as pool:
        members = [_coordinator("save", rank, size) for rank in range(0, size, 2)]

        def be(member):
            try:
                with member:
                    member.each("the rendezvous", lambda: None)
            except CheckpointError as error:
                store.traffic.errors.append(str(error))

        results = pool.map(be, members)
        store.wait_until("append", "guard/1/0/ranks", len(members))
        for member in members:
            member.timeout = 0.01
        list(results)
    return store.traffic


def watched_gather(size):
    """All ranks meet at a gather. At the next, every other rank has left the job."""
    with _counting() as store, ThreadPoolExecutor(size) as pool:
        started, met = threading.Barrier(size), threading.Barrier(size)

        def be(rank):
            peers, options = Peers(rank, size, 0), Options(raises=True, timeout=300)
            attendance = presence.Presence(
                peers, options, Reporter(options, peers.claim, lambda: Job({}, size, live=True))
            )
            call = Call("gather", (), {}, sys._getframe(), sys._getframe(), ())
            while not peers.everyone:
                time.sleep(0.2)
            started.wait(200)
            with attendance.meeting(call, "gather", range(size)) as complete:
                assert complete
            met.wait(200)
            if rank % 2:
                store.wait_until("append", "gather/2/ranks", size // 2)
            else:
                try:
                    with attendance.meeting(call, "gather", range(size)):
                        pass
                except CheckpointError as error:
                    store.traffic.errors.append(str(error))
            attendance.stop(leaving=True)

        list(pool.map(be, range(size)))
    return store.traffic
