"""The one rule for what makes two results the same, and the labels that tell the others apart.

All of it is read from a result's record, so it holds for stored results as well as for those yet to be scored.
"""

import collections
import dataclasses
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from jaxalign.datasets.catalogue import DATASETS
from jaxalign.files import digest
from jaxalign.scoring.protocols import Protocol, get_protocol

Record = Mapping[str, Any]

# These add numbers to a result and change none. Each has its values' order, from asking least to asking most.
_EXTRAS: dict[str, Callable[[Any], int]] = {"gains": int, "permutations": int, "ceiling": [False, None, True].index}
# Older records lack these fields, so each counts only where it differs from the value that they were made with.
_IMPLIED: dict[str, Any] = {"precision": "float32", "units": None, "localiser": None}
_LONGEST_VALUE = 40


class Names(NamedTuple):
    model: str
    benchmark: str
    protocol: str


class Entry(NamedTuple):
    """A result in a folder."""

    names: Names  # as they were given when it was scored
    record: Record
    fixed: bool = False  # an experiment's tables refer to it by these names, so only other results give way


def identity(record: Record) -> str:
    return digest(_model_key(record), panel_key(record))[:16]


def panel_key(record: Record) -> str:
    """Equal for models that were scored alike. It needs only `describe_data`'s part of a record."""
    return digest(data_key(record), _settings_key(record))


def data_key(record: Record) -> str:
    # A published benchmark's name picks its fixed layer, while a table's is only where it lies.
    name = record["benchmark"].lower()
    published = name if name in DATASETS and not record.get("selection") else None
    key = digest(record["data_sha256"], record.get("repeats_sha256"), published)
    return digest(key, regions) if (regions := record.get("regions_sha256")) else key


def _model_key(record: Record) -> str:
    # The name counts, since it picks Brain-Score's layer, and one checkpoint may have two places in an experiment.
    return digest(record["model"], record["weights_sha256"], record["tokenizer_sha256"])


def _settings_key(record: Record) -> str:
    # Whether the targets' labels are names or positions decides if subjects can give a ceiling. And the folds follow
    # the order of recording, which may be that of a table's lines.
    implied = record.get("named_targets"), record.get("folds_sha256")
    settings = _settings(record["protocol"])
    if "localiser_sha256" in record:  # the stimuli count, and not where they lie
        settings["localiser"] = record["localiser_sha256"]
    return digest(settings, *implied, version_of(record))


def version_of(record: Record) -> str:
    return record["versions"]["jaxalign"]


def extras(protocol: Mapping[str, Any]) -> dict[str, Any]:
    """Of a protocol's fields, those that only add numbers. A published protocol's ceiling is part of its score."""
    return {name: protocol[name] for name in _EXTRAS if name != "ceiling" or not protocol["original"]}


def most_extras(*protocols: Mapping[str, Any]) -> dict[str, Any]:
    """The extras that give all that any of these protocols, which are otherwise alike, asks for."""
    return {name: max((each[name] for each in protocols), key=_EXTRAS[name]) for name in extras(protocols[0])}


def _settings(protocol: Mapping[str, Any]) -> dict[str, Any]:
    unsaid = {*extras(protocol), *(name for name, value in _IMPLIED.items() if protocol.get(name) == value)}
    return {name: value for name, value in protocol.items() if name not in unsaid}


def variant_name(protocol: Protocol, changes: Mapping[str, Any]) -> str:
    """A named protocol's name, followed by the `changes` that were made to it, so that it never passes for it."""
    usual = _settings(dataclasses.asdict(get_protocol(protocol.name))) | _IMPLIED
    if not (protocol.original or protocol.units):
        del usual["layers"]  # the tables list them, so they are named only to tell two results apart
    changed = [name for name, value in usual.items() if changes.get(name) not in (None, value)]
    return " ".join([protocol.name, *(f"{name}={changes[name]}" for name in changed)])


def label(entries: Sequence[Entry]) -> list[Names]:
    """Each entry's given names, with what sets it apart wherever one of them would stand for two things.

    So entries share a benchmark and a protocol label only if they were scored alike.
    """
    models = _tell_apart([_model_part(entry) for entry in entries], lambda name, _: name)
    benchmarks = _tell_apart([_data_part(entry) for entry in entries], _with_selection)
    leading = {version_of(entry.record) for entry in entries if entry.fixed}
    leading = leading or set(sorted((version_of(entry.record) for entry in entries), key=_release)[-1:])
    protocols: dict[int, str] = {}
    # By benchmark, since a protocol adapts its settings to each.
    for benchmark in set(benchmarks):
        places = [place for place, each in enumerate(benchmarks) if each == benchmark]
        parts = [_protocol_part(entries[place], leading) for place in places]
        protocols.update(zip(places, _tell_apart(parts, _with_settings), strict=True))
    return [Names(models[place], benchmarks[place], protocols[place]) for place in range(len(entries))]


class _Part(NamedTuple):
    """The model, the data or the settings of an entry."""

    key: str
    name: str
    facts: Mapping[str, Any] | None  # what a label may mention; None if that was not recorded
    scope: Hashable  # keys of different scopes may differ for one and the same thing
    fixed: bool
    keeps_name: bool  # even if the same thing has another name too


def _model_part(entry: Entry) -> _Part:
    record = entry.record
    # A file of features is hashed after it has been lined up with the data.
    scope = version_of(record), None if record["tokenizer_sha256"] else data_key(record)
    return _Part(_model_key(record), entry.names.model, {}, scope, entry.fixed, keeps_name=True)


def _data_part(entry: Entry) -> _Part:
    record, protocol = entry.record, entry.record["protocol"]
    # Data are hashed after a protocol has tidied their text or averaged their readers.
    scope = version_of(record), protocol["joining"], protocol["estimator"] == "surprisal"
    selection = record.get("selection")
    if "regions" in record:
        selection = record["selection"] | {"regions": record["regions"]}
    return _Part(data_key(record), entry.names.benchmark, selection, scope, entry.fixed, is_filed_by_name(record))


def _protocol_part(entry: Entry, leading: Collection[str]) -> _Part:
    record, name = entry.record, entry.names.protocol
    if version_of(record) not in leading:
        name += f" (jaxalign {version_of(record)})"
    facts = _settings(record["protocol"])
    return _Part(_settings_key(record), name, facts, None, entry.fixed, is_filed_by_name(record))


def is_filed_by_name(record: Record) -> bool:
    """jaxalign 0.1 filed a result by its names, so two of its results may differ in those alone."""
    return "selection" not in record


def _tell_apart(parts: Sequence[_Part], describe: Callable[[str, dict[str, Any]], str]) -> list[str]:
    """A label for each part: its name; if that is shared, the facts that differ; and if none does, a short hash."""
    first: dict[str, _Part] = {}
    for part in sorted(parts, key=lambda part: (not part.fixed, part.keeps_name, len(part.name), part.name)):
        first.setdefault(part.key, part)

    def unified(part: _Part) -> _Part:
        chosen = first[part.key]
        name = part.name if part.fixed or part.keeps_name else chosen.name
        return part._replace(name=name, facts=chosen.facts, fixed=chosen.fixed)

    parts = [unified(part) for part in parts]
    namesakes = collections.defaultdict(list)
    for part in parts:
        namesakes[part.name].append(part.facts)
    differing = {name: _differing(facts) for name, facts in namesakes.items()}

    labels, keys = [], collections.defaultdict(set)
    for part in parts:
        own = {name: value for name, value in (part.facts or {}).items() if name in differing[part.name]}
        labels.append(part.name if part.fixed else describe(part.name, own))
        keys[labels[-1], part.scope].add(part.key)
    unclear = {key for shared in keys.values() if len(shared) > 1 for key in shared}
    return [
        f"{text} #{part.key[:6]}" if part.key in unclear and not part.fixed else text
        for text, part in zip(labels, parts, strict=True)
    ]


def _differing(facts: Sequence[Mapping[str, Any] | None]) -> set[str]:
    known = [each for each in facts if each is not None]
    names = {name for each in known for name in each if each[name] != known[0].get(name)}
    names |= {name for each in known for name in known[0] if name not in each}
    # Beside data whose selection was not recorded, the responses are the likeliest difference.
    return names if len(known) == len(facts) else names | {"response_columns"}


def _with_selection(name: str, facts: dict[str, Any]) -> str:
    said = [_text(value) if flag == "response_columns" else f"{flag}={_text(value)}" for flag, value in facts.items()]
    return f"{name} [{' '.join(said)}]" if said else name


def _with_settings(name: str, facts: dict[str, Any]) -> str:
    return " ".join([name, *(f"{field}={_text(value)}" for field, value in facts.items() if value not in (None, []))])


def _text(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
