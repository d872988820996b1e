"""The command line: flags to library calls.

A command is a module with `define`, which adds its flags, and `run`. It reaches the library through lazy packages
(`jaxalign.load_model`, `report.write_report`), so nothing heavy is imported until `run` first uses such a name. That
keeps `--help` quick, and a refusal too if it comes before that line.
"""
