"""`robust` stores its seen levels in the compact form, and is otherwise the file that it was."""

from pathlib import Path

from lab.formats.model import hash_model, matches_hash
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model
from lab.formats.safetensors import read_tensors, write_tensors

FIRST_CHAMPION = Path(__file__).parent.parent / "fixtures/0.1.0/champion.safetensors"
"""It has the list of digests that `robust` had."""


def test_compact_record_equals_list_of_digests_and_old_reports_still_match():
    file_bytes = read_model_bytes("robust")
    tensors, metadata = read_tensors(file_bytes, "robust")
    digests = read_tensors(FIRST_CHAMPION.read_bytes(), "champion")[1]["trained_on"]
    previous_data = write_tensors(tensors, metadata | {"trained_on": digests})
    assert len(metadata["trained_on"]) < 0.02 * len(file_bytes)
    assert read_model(file_bytes).seen_levels == read_model(previous_data).seen_levels
    assert matches_hash(file_bytes, hash_model(previous_data))
