"""Indexes the generated levels of shipped models: python tools/index_levels.py champion robust

Without an index, the contamination check of an external level regenerates all of them. Without
the file of their columns, it regenerates the dozens of candidates that the index finds.
"""

import sys

from lab.evaluation.contamination import get_columns_path, get_index_path, pack_columns
from lab.evaluation.near_duplicates import LevelIndex
from lab.formats.model_files import read_model_bytes
from lab.formats.model_types import read_model

STRIDE = 16
"""With this stride, the index takes about 23 bytes per level."""

for name in sys.argv[1:]:
    model = read_model(read_model_bytes(name), name)
    for series, seeds in (model.seen_levels.generated if model.seen_levels else {}).items():
        if series.split == "training":
            all_seeds = range(seeds.boundaries[-1])
            levels = [series.generate_level(model.game, seed).columns for seed in all_seeds]
            index = LevelIndex.from_levels(levels, STRIDE)
            get_index_path(model.game, series).write_bytes(index.to_bytes())
            get_columns_path(model.game, series).write_bytes(pack_columns(levels))
