from lab.apps.worker.library import MemoryLibrary
from lab.library.item_formats import ITEM_FORMATS
from lab.library.items import MAX_NAME_LENGTH
from lab.library.run_names import describe_variants, is_default_name
from lab.training.checkpoints import save_run
from lab.training.config import resolve_run_settings
from lab.training.trainer import Trainer

SMALL_SETTINGS = {"environments": 4, "horizon": 16, "minibatch": 32, "hidden": "4", "levels": 2}


def add_run(library, **overrides):
    checkpoint = save_run(Trainer(resolve_run_settings(SMALL_SETTINGS | overrides)))
    return library.add_item(ITEM_FORMATS["runs"].validate(checkpoint, "The run"))


def test_default_name_lists_settings_that_differ_from_oldest_related_run():
    library = MemoryLibrary([])
    cases = [
        ({"seed": 1}, "PPO fast, seed 1"),
        ({"seed": 1, "learning_rate": 0.002}, "PPO fast, learning_rate 0.002, seed 1"),
        ({"seed": 2, "learning_rate": 0.002}, "PPO fast, learning_rate 0.002, seed 2"),
        ({"seed": 2}, "PPO fast, seed 2"),
        ({"seed": 2}, "PPO fast, seed 2 (2)"),
        ({"seed": 1, "game": "flappy"}, "PPO fast on flappy, seed 1"),
    ]
    for overrides, expected_name in cases:
        item = add_run(library, **overrides)
        assert item["name"] == expected_name
        assert is_default_name(item["name"], item["facts"]["inputs"])
        assert not is_default_name("My best run, seed 1", item["facts"]["inputs"])


def test_long_description_fits_name_limit():
    library = MemoryLibrary([])
    for value in "ab":
        entry = ITEM_FORMATS["runs"].validate(
            save_run(Trainer(resolve_run_settings(SMALL_SETTINGS))), "The run"
        )
        entry.metadata["inputs"] |= dict.fromkeys(("code", "demos", "pinned"), value * 100)
        name = library.add_item(entry)["name"]
    assert len(name) <= MAX_NAME_LENGTH
    assert name.endswith(", seed 1")


def test_many_differences_reduce_to_those_that_separate_variants():
    base_settings = {"recipe": "fast", "seed": "1", "first_level": "0"} | dict.fromkeys("abcd", "0")
    classic_settings = base_settings | {"recipe": "classic"} | dict.fromkeys("abc", "1")
    assert describe_variants([base_settings, classic_settings, base_settings | {"d": "2"}]) == [
        "recipe fast, d 0",
        "recipe classic, d 0",
        "recipe fast, d 2",
    ]


def test_first_level_is_listed_only_if_one_seed_has_two_values():
    first_settings, second_settings = (
        {"seed": "1", "first_level": "0"},
        {"seed": "2", "first_level": "9"},
    )
    assert describe_variants([first_settings, second_settings]) == ["", ""]
    assert describe_variants([first_settings, second_settings | {"seed": "1"}]) == [
        "first_level 0",
        "first_level 9",
    ]
