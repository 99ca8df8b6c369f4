"""Genotypes, and the networks that they describe. Only the network modules import PyTorch."""

from .decisions import STAGES, Stage, decode, encode, option_counts
from .genotype import BUILT_IN, FCOS, NAS_FCOS, Block, Genotype, HeadDesign, parse_genotype, read_genotype

__all__ = [
    "BUILT_IN",
    "FCOS",
    "NAS_FCOS",
    "STAGES",
    "Block",
    "Genotype",
    "HeadDesign",
    "Stage",
    "decode",
    "encode",
    "option_counts",
    "parse_genotype",
    "read_genotype",
]
