"""Ranks that do not come are named, and ranks that are only slow are left alone."""

import pytest


def test_a_wait_that_lasts_names_the_absent_rank_and_the_job_goes_on(script):
    ran = script(
        """
        watch(timeout=1)
        dist.init_process_group("gloo")
        model = fsdp1(net())
        dist.all_reduce(torch.ones(1))
        while rank == 2 and not os.path.exists("told"):
            time.sleep(0.1)
        import logging
        logging.getLogger("fsdplint").addFilter(lambda record: open("told", "w").close() or True)
        state = model.state_dict()  # here
        assert state["0.weight"].shape == (4, 4)
        dist.all_reduce(torch.ones(1))
        """,
        ranks=3,
    )
    assert ran.findings == [("FSDP201", ran.row())], ran
    assert "rank 2 did not come" in ran.output


def test_ranks_that_wait_for_each_other_are_told_at_once_and_the_group_stays_usable(script):
    ran = script("""
        dist.init_process_group("gloo")
        watch(mode="raise")
        model = fsdp1(net())
        if rank == 0:
            try:
                model.state_dict()  # here
            except CheckpointError as error:
                assert [finding.code for finding in error.findings] == ["FSDP201"]
                print(error)
        dist.barrier()  # elsewhere
        assert model.state_dict()["0.weight"].shape == (4, 4)
        dist.barrier()
    """)
    assert ran.findings == [("FSDP201", ran.row())], ran
    assert f"main.py:{ran.row('# elsewhere')}: rank 1: blocked here" in ran.output


def test_a_rank_that_has_finished_is_named(script):
    ran = script(
        """
        watch(mode="raise")
        dist.init_process_group("gloo")
        if rank == 0:
            dcp.save({"weight": torch.ones(2)}, checkpoint_id="checkpoint")  # here
        """,
        ok=False,
    )
    assert ran.findings == [("FSDP201", ran.row())], ran
    assert "rank 1 did not come" in ran.output


def test_a_rank_that_crashed_is_not_blamed_on_the_call(script):
    ran = script(
        """
        watch()
        dist.init_process_group("gloo")
        dist.barrier()
        assert rank == 0, "out of memory"
        dist.barrier()
        """,
        ok=False,
    )
    assert not ran.findings and not ran.job.stopped, ran


@pytest.mark.parametrize("call", ["all_gather([torch.ones(1), torch.ones(1)]", "all_gather_into_tensor(torch.ones(2)"])
def test_a_gather_that_is_not_wrapped_is_seen_from_the_thread(script, call):
    ran = script(f"""
        import logging
        logging.getLogger("fsdplint").addFilter(lambda record: open("told", "w").close() or True)
        dist.init_process_group("gloo")
        dist.barrier()
        watch(timeout=1)
        while rank == 1 and not os.path.exists("told"):
            time.sleep(0.1)
        dist.{call}, torch.ones(1))  # here
    """)
    assert ran.findings == [("FSDP201", ran.row())], ran
    assert "rank 1 did not come" in ran.output


def test_a_slow_rank_and_a_rank_that_stops_watching_are_no_finding(script):
    ran = script("""
        watching = watch(mode="raise")
        dist.init_process_group("gloo")
        model = fsdp1(net())
        time.sleep(2.5 * rank)
        model.state_dict()
        if rank == 1:
            watching.stop()
        model.state_dict()
        dist.barrier()
    """)
    assert ran.quiet, ran


def test_calls_on_a_subgroup_wait_for_its_members_only(script):
    ran = script(
        """
        watch(mode="raise")
        dist.init_process_group("gloo")
        pair = dist.new_group([0, 1])
        if rank < 2:
            fsdp1(net(), process_group=pair).state_dict()
            dcp.save({"weight": torch.ones(2)}, checkpoint_id="pair", process_group=pair)
            dist.barrier(pair)
        elif torch.__version__ >= (2, 8):
            dcp.save({"weight": torch.ones(2)}, checkpoint_id="alone", no_dist=True)
        dist.barrier()
        """,
        ranks=3,
    )
    assert ran.quiet, ran


@pytest.mark.parametrize(
    ("attempt", "fault"),
    [(1, "TimeoutError"), (1, "ConnectionRefusedError"), (2, "TimeoutError"), (2, "socket.gaierror"), (2, None)],
)
def test_a_connection_that_fails_or_is_cut_is_no_finding(script, attempt, fault):
    """The first connection either fails, or is cut after a barrier."""
    ran = script(f"""
        import socket
        connect, attempts, made = socket.create_connection, [], []

        def unreliable(*args, **kwargs):
            attempts.append(args)
            if len(attempts) == {attempt} and {fault}:
                raise {fault}
            made.append(connect(*args, **kwargs))
            return made[-1]

        socket.create_connection = unreliable
        watch(mode="raise")
        dist.init_process_group("gloo")
        for _ in range(4):
            dist.barrier()
            if made and made[0].fileno() >= 0:
                made[0].shutdown(socket.SHUT_RDWR)
        assert len(attempts) == ({attempt} if rank else 0)
    """)
    assert ran.quiet, ran


def test_meetings_that_a_rank_passed_before_rank_0_was_watched_still_count(script):
    ran = script(
        """
        from fsdplint_runtime.watch import peers, presence
        peers.LATE_START = presence.LATE_START = 0.1 if rank else 60
        dist.init_process_group("gloo")
        issued = dist.group.WORLD._get_sequence_number_for_group()
        if rank == 1:
            import threading
            def announce():
                while dist.group.WORLD._get_sequence_number_for_group() == issued:
                    time.sleep(0.02)
                open("inside", "w").close()
            threading.Thread(target=announce).start()
        while rank == 0 and not os.path.exists("inside"):
            time.sleep(0.02)
        watch(mode="raise")
        dist.barrier()
        dist.barrier()
        if rank == 0:
            dist.barrier()  # here
    """,
        ok=False,
    )
    assert ran.findings == [("FSDP201", ran.row())], ran


def test_each_barrier_of_the_library_models_is_watched_on_its_own_group(script):
    ran = script(
        """
        watch(mode="raise")
        dist.init_process_group("gloo")
        pair = dist.new_group([0, 1])
        if rank < 2:
            dist.monitored_barrier(pair)
        dist.monitored_barrier()
        dist.barrier()
        if rank == 0:
            dist.monitored_barrier()  # here
        """,
        ranks=3,
        ok=False,
    )
    assert ran.findings == [("FSDP201", ran.row())], ran
    assert "`torch.distributed.monitored_barrier`" in ran.output


def test_a_barrier_with_a_timeout_of_its_own_keeps_it(script):
    ran = script("""
        import datetime
        watch(mode="raise")
        dist.init_process_group("gloo")
        while rank == 1 and not os.path.exists("gave up"):
            time.sleep(0.1)
        if rank == 0:
            try:
                dist.monitored_barrier(None, datetime.timedelta(seconds=0.5))
            except RuntimeError:
                open("gave up", "w").close()
    """)
    assert not ran.findings, ran
