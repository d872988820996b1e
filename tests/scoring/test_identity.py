import dataclasses

from jaxalign.scoring.identity import identity, variant_name
from jaxalign.scoring.protocols import Protocol

LATER_FIELDS = "precision", "units", "localiser"


def record_of(protocol):
    hashes = dict.fromkeys(["weights_sha256", "tokenizer_sha256", "data_sha256"], "0")
    return {"model": "m", "benchmark": "b", "versions": {"jaxalign": "0.2"}, "protocol": protocol, **hashes}


def test_a_record_without_the_later_fields_keeps_its_identity():
    usual = dataclasses.asdict(Protocol())
    older = {name: value for name, value in usual.items() if name not in LATER_FIELDS}
    assert identity(record_of(older)) == identity(record_of(usual))


def test_precision_sets_a_result_apart():
    rounded = Protocol(precision="bfloat16")
    assert identity(record_of(vars(rounded))) != identity(record_of(vars(Protocol())))
    assert variant_name(rounded, {"precision": "bfloat16"}) == "grouped precision=bfloat16"
    assert variant_name(Protocol(), {"precision": "float32"}) == "grouped"
