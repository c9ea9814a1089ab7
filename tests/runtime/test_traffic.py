"""What a job asks of its store grows with the number of ranks, and no faster. One rank speaks for all."""

from tests.runtime import crowd
from tests.runtime.jobs import on_ranks

in_one_process = on_ranks(1, group=False, cpu=True)


def assert_linear(few, many, factor):
    """The slack is for requests that a rank makes only if it has to wait."""
    assert many.requests <= 1.5 * factor * few.requests, (few, many)
    assert many.bytes <= 1.5 * factor * few.bytes, (few, many)
    assert many.large_polls.total() <= 1  # the rank that logs the wait may also be the one to end it


@in_one_process
def test_a_slow_stage_on_1024_ranks():
    few, many = crowd.slow_save(64), crowd.slow_save(1024)
    assert_linear(few, many, 16)
    for stage in ("to call `save`", "planning", "writing"):
        assert sum(stage in text for text in many.warnings) <= 1, many.warnings
    assert any("for rank 0" in text and "to finish writing" in text for text in many.warnings)


@in_one_process
def test_a_call_that_half_of_1024_ranks_miss():
    few, many = crowd.missed_save(64), crowd.missed_save(1024)
    assert_linear(few, many, 16)
    assert len(many.warnings) == 1 and len(many.errors) == 512
    [error] = set(many.errors)
    assert error.startswith("rank 1, rank 3, rank 5,") and "and 504 more did not call `save`" in error


@in_one_process
def test_a_watched_gather_that_half_of_the_ranks_miss():
    for size in (16, 256):
        seen = crowd.watched_gather(size)
        assert seen.requests <= 30 * size and seen.bytes <= 3000 * size, seen
        assert len(seen.large_polls) <= 1  # only the rank that asks where the others are
        assert len(seen.errors) == size // 2
        [error] = set(seen.errors)
        assert "rank 1, rank 3, rank 5," in error and "left the job" in error, error
