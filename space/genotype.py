"""Genotypes: the JSON form of an architecture. What a genotype leaves out comes from a `base` architecture."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..common.errors import InvalidValue, UserError, unknown
from ..common.files import read_json
from ..settings.layers import Layer, build_settings
from .architecture import (
    BUILT_IN,
    FPN_OPS,
    HEAD_LAYERS,
    HEAD_OPS,
    INNER_BLOCKS,
    MERGES,
    NECK_MERGES,
    NECK_OPS,
    NORMS,
    SETTING_OF,
    SIDES,
    Architecture,
    Block,
    FpnDesign,
    HeadDesign,
    Neck,
)
from .graph import pool_names

FORMAT = 1
MIN_BLOCKS = INNER_BLOCKS + 3
MAX_WIDEN = 8
USUAL_HEAD = {"class_depth": HEAD_LAYERS, "norm": "group", "sides": "direct"}  # what need not be said
_shared_block = cache(Block)  # a long journal repeats the same few thousand


def to_genotype(architecture: Architecture, base: Architecture | None = None) -> dict[str, Any]:
    """With a `base`, it also holds the settings in which the two differ."""
    fpn: Any = [_as_json(block) for block in architecture.blocks] or architecture.fpn
    fpn = _as_json(fpn) if isinstance(fpn, Neck) else fpn
    widen = {} if architecture.widen == 1 else {"widen": architecture.widen}
    settings = {"settings": changes} if (changes := architecture.settings(base or architecture)) else {}
    return {"format": FORMAT, "fpn": fpn, "head": _as_json(architecture.head), **widen, **settings}


def _as_json(part: Block | Neck | HeadDesign) -> dict[str, Any]:
    values = part._asdict() if isinstance(part, Block) else vars(part)
    stated = ((key, value) for key, value in values.items() if (key, value) not in USUAL_HEAD.items())
    return {key: list(value) if isinstance(value, tuple) else value for key, value in stated}


def _object(value: Any, where: str, required: tuple[str, ...], optional: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UserError(f"{where} must be an object with the keys {', '.join(required + optional)}.")
    for key in value:
        if key not in required + optional:
            raise unknown(f"key in {where}:", key, required + optional)
    if missing := [key for key in required if key not in value]:
        raise UserError(f"{where} lacks the key {missing[0]!r}.")
    return value


def _names(value: Any, where: str, count: int, valid: tuple[str, ...]) -> tuple[Any, ...]:
    if not isinstance(value, list) or len(value) != count:
        raise UserError(f"{where} must be a list of {count} names from: {', '.join(valid)}.")
    for name in value:
        if name not in valid:
            raise unknown(f"name in {where}:", name, valid)
    return tuple(value)


def _name(value: Any, where: str, valid: tuple[str, ...]) -> str:
    return _names([value], where, 1, valid)[0]


def _block(value: Any, index: int, taps: int) -> Block:
    where = f"block b{index + 1}"
    block = _object(value, where, ("inputs", "ops", "merge"))
    return _shared_block(
        _names(block["inputs"], f"the inputs of {where}", 2, pool_names(taps, index)),
        _names(block["ops"], f"the ops of {where}", 2, FPN_OPS),
        _name(block["merge"], f"the merge of {where}", MERGES),
    )


def _neck(value: Any) -> Neck:
    neck = _object(value, '"fpn"', ("merge", "op", "bottom_up", "attention"))
    for key in "bottom_up", "attention":
        if not isinstance(neck[key], bool):
            raise UserError(f'"{key}" must be true or false, not {neck[key]!r}.')
    _name(neck["merge"], "the neck's merge", NECK_MERGES)
    _name(neck["op"], "the neck's op", NECK_OPS)
    return Neck(**neck)


def _fpn(value: Any) -> FpnDesign:
    if value == "fcos":
        return "fcos"
    if isinstance(value, dict):
        return _neck(value)
    if not isinstance(value, list) or len(value) < MIN_BLOCKS:
        raise UserError(
            f'"fpn" must be "fcos", a neck, or a list of {MIN_BLOCKS} blocks and one more for each stride below 8.'
        )
    return tuple(_block(block, index, len(value) - INNER_BLOCKS) for index, block in enumerate(value))


def _head(value: Any) -> HeadDesign:
    head: dict[str, Any] = USUAL_HEAD | _object(value, '"head"', ("ops", "share_from"), tuple(USUAL_HEAD))
    for key in "share_from", "class_depth":
        if type(head[key]) is not int or not 0 <= head[key] <= HEAD_LAYERS:
            raise UserError(f'"{key}" must be a whole number from 0 to {HEAD_LAYERS}, not {head[key]!r}.')
    ops = head["ops"]
    if isinstance(ops, list) and ops:  # a shorter tower is one that ends in skips
        ops = ops + ["skip"] * (HEAD_LAYERS - len(ops))
    _name(head["norm"], "the head's norm", NORMS)
    _name(head["sides"], "the head's sides", SIDES)
    head["ops"] = _names(ops, "the head's ops", HEAD_LAYERS, HEAD_OPS)
    return HeadDesign(**head)


def _widen(value: Any) -> float:
    if type(value) not in (int, float) or not 0 < value <= MAX_WIDEN:
        raise UserError(f'"widen" must be a number above 0 and up to {MAX_WIDEN}, not {value!r}.')
    return value


def parse_genotype(value: Any, base: Architecture, source: str = "genotype") -> Architecture:
    """`base` with the pyramid and head of parsed JSON, or of a built-in's name."""
    try:
        if isinstance(value, str):
            if value not in BUILT_IN:
                raise unknown("built-in genotype", value, BUILT_IN)
            return base.built_in(value)
        if not isinstance(value, dict):
            raise UserError('A genotype is an object with the keys "fpn" and "head".')
        if value.get("format", FORMAT) != FORMAT:
            raise UserError(
                f"The format is {value['format']!r}, not the number {FORMAT}. Upgrade nasfcos if it is newer."
            )
        for key in ("fpn", "head"):
            if key not in value:
                raise UserError(f"The key {key!r} is missing; found: {', '.join(map(repr, value)) or 'none'}.")
        return replace(base, fpn=_fpn(value["fpn"]), head=_head(value["head"]), widen=_widen(value.get("widen", 1)))
    except UserError as error:
        raise InvalidValue(f"{source}: {error}") from None


def _settings(value: Any, source: str) -> Layer:
    stated = value.get("settings", {}) if isinstance(value, dict) else {}
    return _object(stated, f'the "settings" of {source}', (), tuple(SETTING_OF.values()))


def parse_architecture(value: Any, base: Architecture, source: str) -> Architecture:
    """The inverse of `to_genotype`: the genotype's own settings count too."""
    if changes := _settings(value, source):
        base = Architecture.of(build_settings(base.settings(), changes))
    return parse_genotype(value, base, source)


def read_genotype(name: str | Path) -> tuple[Any, Layer]:
    """A built-in or a file: the value for `parse_genotype`, and the settings that it brings."""
    if name in BUILT_IN:
        return name, {}
    if not Path(name).is_file():
        raise InvalidValue(f"{name} is neither a genotype file nor a built-in genotype ({', '.join(BUILT_IN)}).")
    document = read_json(Path(name))
    return document, _settings(document, str(name))


def read_named_genotypes(path: Path, base: Architecture) -> dict[str, Architecture]:
    """A file that maps names to genotypes. A single genotype's file gives one entry, named after the file."""
    document = read_json(path)
    if not isinstance(document, dict) or not document:
        raise InvalidValue(f'{path} must map names to genotypes, such as {{"plain": "fcos"}}.')
    if isinstance(document.get("head"), dict) and "ops" in document["head"]:
        document = {path.stem: document}
    return {name: parse_genotype(value, base, f"{path}, entry {name!r}") for name, value in document.items()}
