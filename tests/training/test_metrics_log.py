import json
import zlib
from random import Random

import pytest

from lab.training.metrics_log import BLOCK_BYTES, MetricsLog


def test_compressed_log_reads_from_any_offset():
    rng, log, expected = Random(0), MetricsLog(), b""
    for iteration in range(3000):
        row = {"iteration": iteration, "decisions_per_second": rng.random(), "return": None}
        log.append_row(row)
        line = json.dumps(row, separators=(",", ":")).encode() + b"\n"
        assert log.read_bytes(len(expected)) == line
        expected += line
        if iteration % 700 == 0:
            log = MetricsLog.restore(log.save())
    assert len(log) == len(expected) > 3 * BLOCK_BYTES
    for offset in (
        0,
        BLOCK_BYTES - 1,
        BLOCK_BYTES,
        len(expected),
        *rng.sample(range(len(log)), 20),
    ):
        assert log.read_bytes(offset) == expected[offset:]
    assert sum(map(len, log.save())) < len(expected) / 2


def test_non_finite_values_become_null():
    log = MetricsLog()
    log.append_row({"a": float("inf"), "b": float("nan"), "c": 1.5})
    assert log.read_bytes() == b'{"a":null,"b":null,"c":1.5}\n'


RANDOM_BLOCK = Random(0).randbytes(BLOCK_BYTES)


@pytest.mark.parametrize(
    "block",
    [
        zlib.compress(bytes(BLOCK_BYTES)),
        zlib.compress(RANDOM_BLOCK + b"!"),
        zlib.compress(RANDOM_BLOCK[1:]),
        zlib.compress(RANDOM_BLOCK)[:-2],
    ],
    ids=["decompression bomb", "long", "short", "truncated"],
)
def test_restore_rejects_invalid_block(block):
    with pytest.raises(ValueError, match="expected compressed blocks"):
        MetricsLog.restore([block, b""])
