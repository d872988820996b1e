"""The flags of one command."""

from typing import Any

from absl import flags

flags.disclaim_key_flags()  # so that --help lists a flag under the module that asked for it


class Flags(flags.FlagValues):
    """absl's flags, without its global set. `rules` are absl's own, such as `required` and `lower_bound`."""

    def add_string(self, name: str, meaning: str, default: str | None = None, **rules: Any) -> None:
        flags.DEFINE_string(name, default, meaning, flag_values=self, **rules)

    def add_list(self, name: str, meaning: str, default: str | list[str] | None = None, **rules: Any) -> None:
        flags.DEFINE_list(name, default, meaning, flag_values=self, **rules)

    def add_integer(self, name: str, meaning: str, default: int | None = None, **rules: Any) -> None:
        flags.DEFINE_integer(name, default, meaning, flag_values=self, **rules)

    def add_float(self, name: str, meaning: str, default: float | None = None) -> None:
        flags.DEFINE_float(name, default, meaning, flag_values=self)

    def add_switch(self, name: str, meaning: str, default: bool | None = None) -> None:
        flags.DEFINE_bool(name, default, meaning, flag_values=self)

    def add_choice(self, name: str, meaning: str, choices: list[str], default: str) -> None:
        flags.DEFINE_enum(name, default, choices, meaning, flag_values=self)
