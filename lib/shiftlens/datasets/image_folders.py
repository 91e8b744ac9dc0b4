"""Folders of images as a table: a row for each file, and a column for each level of folders."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pandas as pd
from PIL import Image, ImageOps

from shiftlens.datasets.base import notice
from shiftlens.datasets.columns import SPLIT_WORDS, USUAL_NAMES, cells_for, column_for
from shiftlens.datasets.own_files import read_own_table, tables_in
from shiftlens.datasets.settings import DataSettings
from shiftlens.errors import InputError
from shiftlens.table.files import column_key
from shiftlens.table.numbers import as_text, refuse_cells

MAX_FILES = 1_000_000
IMAGE_SUFFIXES: tuple[str, ...] = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".avif",
)
IMAGE_SUFFIXES += (".jp2", ".pgm", ".ppm", ".pbm", ".pnm")
_LEAVINGS = ("__macosx", "@eadir", "thumbs.db", "desktop.ini")
_LAYOUTS = "Arrange the images as class/file or attribute/class/file, or list them in a table."


def files_under(root: Path) -> Iterator[str]:
    """Paths from `root`, without what is hidden. Links are followed, but never in a circle."""
    count = 0
    for folder, below, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if here.is_symlink() and here.resolve() in (above.resolve() for above in here.parents):
            below.clear()
            continue
        below[:] = sorted(filter(_is_shown, below))
        if (count := count + len(names)) > MAX_FILES:
            raise InputError(f"{root} holds more than the limit of {MAX_FILES:,} files.")
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        yield from (prefix + name for name in sorted(filter(_is_shown, names)))


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _LEAVINGS


def is_foldered_image(name: str) -> bool:
    return "/" in name and name.lower().endswith(IMAGE_SUFFIXES)


def images_in(folder: Path) -> list[str]:
    """Paths from `folder`, at any depth."""
    if not (files := [name for name in files_under(folder) if name.lower().endswith(IMAGE_SUFFIXES)]):
        fix = "give the path of the table itself" if tables_in(folder) else "check the path"
        raise InputError(f"{folder} holds no images; {fix}.")
    return files


def as_paths(images: Any, scratch: Path) -> list[str]:
    """Of a folder's images, or of one or many paths or PIL images. Those are saved in `scratch`."""
    if isinstance(images, str | Path) and (folder := Path(images).expanduser()).is_dir():
        return [str(folder / name) for name in images_in(folder)]
    paths = []
    for number, image in enumerate(images if isinstance(images, list | tuple) else [images]):
        if isinstance(image, Image.Image):
            ImageOps.exif_transpose(image).save(path := scratch / f"{number}.tiff", compression="raw")
            image = path
        if not isinstance(image, str | Path):
            raise InputError(f"An image must be a path or a PIL image; got a {type(image).__name__}.")
        paths.append(str(Path(image).expanduser()))
    return paths


def find_images(names: pd.Series, root: Path) -> pd.Series:
    """Paths from `root`. A name that is not one may be the end of one, with or without its extension."""
    refuse_cells(names, names == "", "is not a file name; fill it in or remove the row")
    refuse_cells(names, names.str.contains(r"[^/\\]{256}"), "is too long for a file name")
    names = names.map(lambda name: str(PurePosixPath(name.replace("\\", "/"))))
    names = names.map(lambda name: Path(name).expanduser().as_posix() if name.startswith("~/") else name)
    lost = names[[not (root / name).is_file() for name in names]]
    if lost.empty:
        return names
    # A labelling tool puts its own address before a file's path.
    tails = {name: _tails(name) for name in lost}
    wanted = {tail for name_tails in tails.values() for tail in name_tails}
    endings = defaultdict(set)
    for file in files_under(root):
        for spelling in (file, file.rpartition(".")[0]) if "." in file else ():
            # macOS stores accents decomposed, and neither it nor Windows minds letter case.
            parts = unicodedata.normalize("NFC", spelling).casefold().split("/")
            for ending in wanted.intersection("/".join(parts[start:]) for start in range(len(parts))):
                endings[ending].add(file)
    matches = lost.map(lambda name: next(filter(None, map(endings.get, tails[name])), {name}))
    refuse_cells(lost, matches.map(len) > 1, f"matches several files under {root}; give its whole path")
    return names.mask(names.index.isin(lost.index), matches.map(min))


def _tails(name: str) -> list[str]:
    """The name, and if it is a link then its ever shorter ends."""
    if "?" not in name and ":/" not in name:
        return [name.casefold()]
    parts = unquote(name.rpartition("?d=")[2].partition("?")[0]).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def folder_table(root: Path, settings: DataSettings) -> pd.DataFrame:
    """The column `file`, the folders' names, and the tag sheet's columns. Rows are named by their file."""
    files = list(files_under(root))
    images = list(filter(is_foldered_image, files))
    if not images:
        raise InputError(f"{root} holds no table, and no folders of images; check the path. {_LAYOUTS}")
    strays = [name for name in files if "/" in name and not is_foldered_image(name)]
    strays += [name for name in files if "/" not in name and name.lower().endswith(IMAGE_SUFFIXES)]
    if strays:
        notice(f"Skipped {len(strays):,} files that are no images in a class's folder, such as {strays[0]}.")
    tags = _tags(root, images, settings)
    levels = _named_levels(images, [column_key(name) for name in tags], settings)
    return pd.concat([pd.Series(images, images, name="file"), levels, tags], axis=1)


def _named_levels(images: list[str], tagged: list[str], settings: DataSettings) -> pd.DataFrame:
    depths = Counter(name.count("/") for name in images)
    if len(depths) > 1:
        usual, odd = (next(n for n in images if n.count("/") == depth) for depth, _ in depths.most_common(2))
        raise InputError(f"{odd} and {usual} lie at different depths. {_LAYOUTS}")
    levels = pd.DataFrame([name.split("/")[:-1] for name in images], images)
    if settings.column_names is not None:
        if len(settings.column_names) != levels.shape[1]:
            raise InputError(f"column_names needs one name for each folder in {images[0]}.")
        return levels.set_axis(settings.column_names, axis=1)

    splits = [level for level in levels if levels[level].str.lower().isin(SPLIT_WORDS).all()][:1]
    named = [level for level in levels if level not in splits and levels[level].nunique() > 1]
    if len(named) not in (1, 2):
        problem = "has too many folders; column_names can name them" if named else "shows the only class"
        raise InputError(f"The path {images[0]} {problem}. {_LAYOUTS}")
    if len(named) == 2 and (levels.groupby(named[1])[named[0]].nunique() == 1).all():
        raise InputError(
            f"In paths such as {images[0]}, no inner folder's name recurs, so those cannot be the classes. "
            "If the outer folders are, name every level, as in column_names=label,source."
        )
    # The attribute's level takes the name that the user gives it, unless the tag sheet has that column.
    asked = [name.strip() for name in (settings.attribute_column or "").split(",")]
    free = [name for name in asked if column_key(name) not in ("", "none", *tagged)]
    outer = free[0] if free else "folder" if "attribute" in tagged else "attribute"
    names = dict(zip(reversed(named), (settings.label_column or "label", outer), strict=False))
    names |= dict.fromkeys(splits, settings.split_column or "split")
    return levels[sorted(names)].rename(columns=names)


def tag_sheets(root: Path, settings: DataSettings) -> dict[Path, pd.DataFrame]:
    """The tables that name files."""
    paths = tables_in(root) if settings.tag_sheet is None else [Path(settings.tag_sheet).expanduser()]
    sheets = {
        path: read_own_table(path, settings.model_copy(update={"column_names": None})) for path in paths
    }
    if settings.tag_sheet is not None:
        return sheets
    return {path: sheet for path, sheet in sheets.items() if column_for("file_column", sheet, settings)}


def _tags(root: Path, images: list[str], settings: DataSettings) -> pd.DataFrame:
    sheets = tag_sheets(root, settings)
    if len(sheets) > 1:
        raise InputError(f"Any of {', '.join(path.name for path in sheets)} may hold tags; set tag_sheet.")
    if not sheets:
        for path in tables_in(root):
            notice(f"{path.name} was not used. If it holds tags, name its column of files in file_column.")
        return pd.DataFrame(index=images)
    [(path, sheet)] = sheets.items()
    written = cells_for("file_column", sheet, settings)
    files = find_images(written, root).str.removeprefix(f"{root.absolute().as_posix()}/")
    refuse_cells(written, ~files.isin(images), f"in {path.name} is none of the images under {root}")
    # The folders say what the class is.
    labels = (column_key(settings.label_column), *USUAL_NAMES["label_column"])
    kept = [name != written.name and column_key(name) not in (*labels, "file") for name in sheet]
    tags = sheet.loc[:, kept].apply(as_text)
    again = files.duplicated()
    differs = again & ~tags.assign(file=files).duplicated()
    refuse_cells(written, differs, f"is in {path.name} twice, with different tags")
    tags = tags[~again].set_axis(files[~again].tolist()).reindex(images, fill_value="")
    for name in tags:
        if column_key(name) in (column_key(settings.split_column), *USUAL_NAMES["split_column"]):
            tags[name] = tags[name].replace("", "train")
    return tags
