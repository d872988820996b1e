"""The keys of config.json that give rotary positions and sliding windows, in their old and new spellings.

Each reader takes the keys that it understands out of `unread`, and gives fields of `Architecture`.
"""

from typing import Any

from jaxalign.errors import InputError
from jaxalign.models.architecture import Architecture

_RAMP = ("low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
_WINDOWS_BY_LAYER = ("qwen2", "qwen3", "smollm3")
_SLIDING, _FULL = "sliding_attention", "full_attention"


def not_implemented(key: str, value: Any) -> InputError:
    return InputError(f"config.json sets {key}={value!r}, which jaxalign's own transformer does not implement")


def read_rotary(unread: dict[str, Any], family: str, depth: int) -> dict[str, Any]:
    old, new = unread.pop("rope_scaling", None), unread.pop("rope_parameters", None)
    if old and new and old != new:
        raise not_implemented("rope_scaling", old)
    rope = dict(old or new or {})
    if family == "gpt_neox":
        base, share = unread.get("rotary_emb_base", 1e4), unread.get("rotary_pct", 0.25)
        share = rope.pop("partial_rotary_factor", share)
    else:
        base, share = unread.get("rope_theta", 2e6 if family == "smollm3" else 1e4), 1.0
    base, kind = rope.pop("rope_theta", base), rope.pop("rope_type", rope.get("type", "default"))
    fields = {"rotary_base": float(base), "rotary_share": float(share)}
    scaling: dict[str, Any] = {}
    if kind in ("linear", "llama3") and "factor" in rope:
        scaling["rotary_stretch"] = float(rope.pop("factor"))
        if kind == "llama3" and set(_RAMP) <= set(rope):
            scaling["rotary_ramp"] = tuple(float(rope.pop(key)) for key in _RAMP)
    if kind != ("llama3" if "rotary_ramp" in scaling else "linear" if scaling else "default"):
        raise not_implemented("rope_type", kind)

    # Some releases of transformers save a setting under two names. One that disagrees is left unread.
    repeats = {"rope_theta": base, "rotary_emb_base": base, "rotary_pct": share, "partial_rotary_factor": share}
    for key, value in (repeats | {"type": kind}).items():
        for settings in (unread, rope):
            if settings.get(key) == value:
                del settings[key]
    if rope:
        raise not_implemented(*min(rope.items()))
    if family == "smollm3":
        interval = unread.pop("no_rope_layer_interval", 4)
        rotated = unread.pop("no_rope_layers", None) or [(block + 1) % interval for block in range(depth)]
        scaling["unrotated_blocks"] = tuple(block for block in range(depth) if not rotated[block])
    return fields | scaling


def read_windows(unread: dict[str, Any], family: str, depth: int, unrotated: tuple[int, ...]) -> dict[str, Any]:
    window, blocks = None, list(range(depth))
    if family == "mistral":
        window = unread.pop("sliding_window", 4096)
    elif family in _WINDOWS_BY_LAYER:
        size = unread.pop("sliding_window", None if family == "smollm3" else 4096)
        window = size if unread.pop("use_sliding_window", False) else None
        first = unread.pop("max_window_layers", 28)
        blocks = list(unrotated) if family == "smollm3" else blocks[first:]
        if (kinds := unread.pop("layer_types", None)) is not None:
            blocks = [block for block, kind in enumerate(kinds) if kind != _FULL]
            if kinds != _layer_types(depth, blocks) or (blocks and not window):
                raise not_implemented("layer_types", kinds)
    return {"window": window, "windowed_blocks": tuple(blocks)} if window and blocks else {}


def _layer_types(depth: int, windowed: list[int] | tuple[int, ...]) -> list[str]:
    return [_SLIDING if block in windowed else _FULL for block in range(depth)]


def write_rotary_and_windows(shape: Architecture) -> dict[str, Any]:
    """In the old spelling, which every release of transformers reads."""
    config: dict[str, Any] = {"rope_theta": shape.rotary_base}
    if shape.family == "gpt_neox":
        config = {"rotary_emb_base": shape.rotary_base, "rotary_pct": shape.rotary_share}
    if shape.rotary_ramp:
        ramp = dict(zip(_RAMP, (*shape.rotary_ramp[:2], int(shape.rotary_ramp[2])), strict=True))
        config["rope_scaling"] = {"rope_type": "llama3", "factor": shape.rotary_stretch, **ramp}
    elif shape.rotary_stretch != 1:
        config["rope_scaling"] = {"rope_type": "linear", "factor": shape.rotary_stretch}
    if shape.family == "smollm3":
        config["no_rope_layers"] = [int(block not in shape.unrotated_blocks) for block in range(shape.depth)]
    if shape.family in ("mistral", *_WINDOWS_BY_LAYER):
        config["sliding_window"] = shape.window or None
    if shape.family in _WINDOWS_BY_LAYER:
        config["use_sliding_window"] = bool(shape.window)
        config["layer_types"] = _layer_types(shape.depth, shape.windowed_blocks)
    return config
