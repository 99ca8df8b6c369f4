"""Telling a dataset's format from its files."""

import os
from pathlib import Path

from ..settings.errors import UserError
from .coco import find_documents, read_coco
from .layout import Tree, root_around, scan
from .listing import Listing, Problems
from .voc import read_voc
from .yolo import read_yolo
from .yolo_config import Config, find_config, read_config

YAML = (".yaml", ".yml")


def read_listing(path: Path) -> tuple[Listing, Problems]:
    """An annotation file stands for the dataset around it, and settles the format where there are several."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise UserError(f"{path} does not exist. Pass a dataset's folder or its annotation file as --data.")
    root = path if path.is_dir() else path.parent if path.suffix.lower() in YAML else root_around(path)
    problems = Problems(root)
    listing = _read_folder(scan(root), problems) if path.is_dir() else _read_file(path, root, problems)
    if listing is None:
        raise UserError(
            "\n".join(
                [
                    f"Found no images with COCO JSON, Pascal VOC XML or YOLO text labels at {path}. "
                    "Export the labels in one of these formats, and pass the folder that holds labels and images.",
                    *problems.lines(),
                ]
            )
        )
    return listing, problems


def _read_folder(tree: Tree, problems: Problems) -> Listing | None:
    if (config := find_config(tree)) and (listing := _read_file(config, tree.root, problems)):
        return listing
    if documents := find_documents(tree, None, problems):
        return read_coco(tree, documents, problems)
    return read_voc(tree, problems) or read_yolo(tree, Config(tree.root), problems)


def _read_file(file: Path, root: Path, problems: Problems) -> Listing | None:
    suffix = file.suffix.lower()
    if suffix in YAML:
        config = read_config(file, problems)
        return read_yolo(scan(config.root), config, problems)
    if suffix == ".json":
        tree = scan(root)
        documents = find_documents(tree, file, problems)
        return read_coco(tree, documents, problems) if file in documents else None
    if suffix == ".xml":
        return read_voc(scan(root), problems)
    if suffix in (".txt", ".names", ".data"):
        return _read_folder(scan(root), problems)
    return None
