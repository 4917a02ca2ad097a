"""Writes the fixed set of edited validation levels. Published results depend on this exact set."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from random import Random

from lab.games.skyline import edits
from lab.games.skyline.generator import generate
from lab.games.skyline.level import Level
from lab.games.skyline.solver import solve

OUTPUT_PATH = Path(edits.__file__).with_name("edited-validation.txt")


def generate_clearable_levels() -> Iterator[Level]:
    for seed in count():
        sample_uniform = Random(f"edited validation {seed}").random
        base_level = generate("validation", seed, round(0.3 + 0.7 * sample_uniform(), 2), "mixed")
        edit_result = edits.edit_level(
            base_level, 4 + int(13 * sample_uniform()), sample_uniform, "edited", 56
        )
        if edit_result and solve(edit_result.level, 4000):
            yield edit_result.level


if __name__ == "__main__":
    levels = islice(generate_clearable_levels(), 300)
    OUTPUT_PATH.write_text("\n".join(level.text for level in levels), newline="\n")
