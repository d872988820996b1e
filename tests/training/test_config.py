import json
from dataclasses import asdict
from fractions import Fraction
from typing import get_args

import numpy as np
import pytest

from jaxalign.errors import InputError
from jaxalign.models.initialise import VARIANTS
from jaxalign.training import TrainingConfig, load_config
from jaxalign.training.config import CONFIGS, SETTINGS
from jaxalign.training.step import make_schedule


def test_the_papers_config_is_the_default_and_has_its_schedule():
    config = load_config("gpt2")
    assert config == TrainingConfig()
    steps = np.array([0, 1600, 3200, 100_000, 319_999])
    expected = np.where(steps < 3200, steps / 3200, (1 + np.cos(np.pi * (steps - 3200) / 320_000)) / 2) * 6e-4
    np.testing.assert_allclose(make_schedule(config)(steps), expected, atol=1e-10)


def test_every_shipped_config_loads_and_is_in_the_help(command):
    text = command("train", "--help").stdout
    for file in (CONFIGS / "train").glob("*.toml"):
        assert load_config(file.stem, depth=1).depth == 1
        assert file.stem in text


def test_every_untrained_variant_can_start_a_run():
    assert set(get_args(SETTINGS["initialisation"].annotation)) == set(VARIANTS)


def test_equal_settings_are_stored_alike():
    """Experiments name their runs by a hash of this JSON, in which 1 is not 1.0."""
    loose, exact = TrainingConfig(clip=1, dropout=0, milestones=[5, " 1% "]), {"clip": 1.0, "dropout": 0.0}
    assert json.dumps(asdict(loose)) == json.dumps(asdict(TrainingConfig()) | exact | {"milestones": ["5", "1%"]})


def test_a_file_as_windows_saves_it(tmp_path):
    (tmp_path / "mine.TOML").write_text("depth = 3\n\nclip = 2\nmilestones = [5, '1%']\n", "utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "mine.TOML") == TrainingConfig(depth=3, clip=2.0, milestones=("5", "1%"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 0.1", "did you mean 'learning_rate'"),
        ("depth = 1.5", "depth must be a valid integer"),
        ("depth = true", "depth must be a valid integer"),
        ("tied = 'no'", "tied must be a valid boolean"),
        ("dropout = 1", "dropout must be less than 1"),
        ("learning_rate = nan", "learning_rate must be a finite number"),
        ("learning_rate = 0", "learning_rate must be greater"),
        ("clip = true", "clip must be a valid number"),
        ("context = 3", "context must be greater than or equal to 4"),
        ("depth = 1000", "depth must be less than 1000"),
        ("seed = -1", "seed must be greater than or equal to 0"),
        ("steps = '10'", "steps must be a valid integer"),
        ("milestones = '10%'", "milestones must be a valid tuple"),
        ("batch = 999_999", "999,999 x 1,024"),
        ("initialisation = 'ln3'", "unknown initialisation 'ln3'"),
        ("family = 'gpt'", "did you mean 'gpt2'"),
        ("milestones = ['soon']", "is not like 500"),
        ("", "no settings"),
        ("depth: 3", "not TOML"),
    ],
)
def test_a_wrong_setting_is_an_error(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "mine.toml")


def test_milestones_fall_on_the_first_step_that_reaches_them():
    config = TrainingConfig(steps=1000, milestones=("0", "0.7%", "0.01%", "1k", "1Mwords"))
    assert list(config.milestone_steps(Fraction(3000)).values()) == [0, 7, 1, 1000, 334]
    with pytest.raises(InputError, match="1Mwords is step 2,000"):
        config.milestone_steps(Fraction(500))
