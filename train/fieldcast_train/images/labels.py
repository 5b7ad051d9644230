"""Assign each image a class, from a label table or from its directory name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fieldcast_edge.answers.cells import format_label, normalize_label
from fieldcast_edge.errors import FieldcastError
from fieldcast_train.files import read_table
from fieldcast_train.files.parsing.frames import find_column, format_names
from fieldcast_train.images.dataset import ImageFile


@dataclass(frozen=True, kw_only=True)
class LabelledImages:
    """The images that have a class. `notes` report unlabelled images and unmatched labels."""

    target: str
    images: list[ImageFile]
    classes: list[str]
    notes: list[str]


def assign_labels(
    images: Sequence[ImageFile],
    table_path: Path | None,
    target: str | None,
    default_target: str = "label",
) -> LabelledImages:
    """Label `images` from the table at `table_path`, or by directory name if that is None.

    Args:
        target: The label column of the table, which is also the name of the model's output.
        default_target: Used if `target` is None. A table without this column must have exactly
            one column besides the file names.

    Raises:
        FieldcastError: The table's columns or file names are ambiguous, or its labels conflict.
    """
    if table_path is not None:
        return _read_label_table(images, table_path, target, default_target)
    labelled = [image for image in images if len(image.path.parts) > 2] or list(images)
    notes = []
    if excluded_count := len(images) - len(labelled):
        notes.append(f"Excluded {excluded_count:,} images that are not in a class directory.")
    return LabelledImages(
        target=target or default_target,
        images=labelled,
        classes=[image.path.parent.name for image in labelled],
        notes=notes,
    )


def _read_label_table(
    images: Sequence[ImageFile], path: Path, target: str | None, default_target: str
) -> LabelledImages:
    frame = read_table(path)
    name_header, matches = _find_file_name_column(frame, images, path)
    other_headers = [header for header in frame.columns if header != name_header]
    if target or default_target in other_headers:
        target = find_column(frame, target or default_target, path)
    elif len(other_headers) == 1:
        target = other_headers[0]
    else:
        raise FieldcastError(
            f"{path}: expected one label column besides {name_header}, but found "
            f"{format_names(other_headers)}. Select one with --target."
        )

    labels: dict[int, str] = {}
    for line, indices, cell in zip(frame.index, matches, frame[target], strict=True):
        if len(indices) > 1:
            raise FieldcastError(
                f"{path}, line {line}: matches both {images[indices[0]].path} and "
                f"{images[indices[1]].path}. Use each image's path in the table."
            )
        if not indices or not (label := format_label(cell)):
            continue
        if normalize_label(labels.setdefault(indices[0], label)) != normalize_label(label):
            raise FieldcastError(
                f"{path}, line {line}: {images[indices[0]].path.name} already has a different "
                "label. Keep one line per image."
            )
    notes = []
    if unmatched_count := sum(not indices for indices in matches):
        notes.append(f"{unmatched_count:,} lines of {path.name} match no image.")
    if unlabelled_count := len(images) - len(labels):
        notes.append(f"Excluded {unlabelled_count:,} images that have no label in {path.name}.")
    return LabelledImages(
        target=target,
        images=[images[index] for index in sorted(labels)],
        classes=[labels[index] for index in sorted(labels)],
        notes=notes,
    )


def _find_file_name_column(
    frame: pd.DataFrame, images: Sequence[ImageFile], path: Path
) -> tuple[str, list[list[int]]]:
    """Return the header that matches the most images, and the image indices of each of its rows."""
    name_index = _build_name_index(images)
    matches = {
        header: [_look_up_images(cell, name_index) for cell in frame[header]]
        for header in frame.columns
    }
    best_header = max(matches, key=lambda header: len(set().union(*matches[header])))
    if not any(matches[best_header]):
        raise FieldcastError(
            f"{path}: no column contains the images' file names, such as {images[0].path.name}."
        )
    return best_header, matches[best_header]


def _build_name_index(images: Sequence[ImageFile]) -> dict[str, list[int]]:
    """Index images by every trailing part of their path, with and without the file extension."""
    name_index = defaultdict(list)
    for index, image in enumerate(images):
        for start in range(len(image.path.parts)):
            name = "/".join(image.path.parts[start:])
            name_index[normalize_label(name)].append(index)
            name_index[normalize_label(name.removesuffix(image.path.suffix))].append(index)
    return name_index


def _look_up_images(cell: object, name_index: Mapping[str, list[int]]) -> list[int]:
    """Return the images that match `cell` as a path, or else by its file name."""
    path = format_label(cell).replace("\\", "/").removeprefix("./")
    file_name = path.rpartition("/")[2]
    return name_index.get(normalize_label(path)) or name_index.get(normalize_label(file_name), [])
