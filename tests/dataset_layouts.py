"""Tiny copies of every dataset, in the layouts in which they are distributed."""

import json

import numpy as np
import pandas as pd
from PIL import Image

# Every group in every split: 6 training samples each, 3 for validation and 3 for testing.
CELLS = pd.DataFrame(
    [(y, a, split) for split in [0] * 6 + [1, 2] * 3 for y in (0, 1) for a in (0, 1)],
    columns=["y", "a", "split"],
)
SPLIT_WORDS = CELLS.split.map({0: "train", 1: "val", 2: "test"})
IDENTITIES = ["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "black", "white"]


def save_images(folder, names, size=(12, 10)):
    """Image i is one flat colour, from which `numbers_of` gets i back. Lossless, whatever its name says."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (number % 256, number // 256, 7)).save(folder / name, format="PNG")


def numbers_of(dataset):
    centre = dataset.inputs.pixels(8)[np.arange(len(dataset.y))][:, 4, 4].astype(int)
    return (centre[:, 0] + 256 * centre[:, 1]).tolist()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else content.to_csv(index=False), encoding="utf-8")


def waterbirds(root, layout="official"):
    names = [f"00{i % 3}.Bird/{i}.jpg" for i in CELLS.index]
    folder = {"wilds": "waterbirds_v1.0", "subpopbench": "waterbirds/waterbird_complete95_forest2water2"}
    folder = root / folder.get(layout, "waterbird_complete95_forest2water2")
    save_images(folder, names)
    if layout == "subpopbench":
        write(folder.with_name("metadata_waterbirds.csv"), CELLS.assign(id=CELLS.index + 1, filename=names))
    else:
        write(folder / "metadata.csv", CELLS.rename(columns={"a": "place"}).assign(img_filename=names))


def celeba(root, layout="official"):
    names = [f"{i + 1:06}.jpg" for i in CELLS.index]
    home = root / ("celebA_v1.0" if layout == "wilds" else "celeba")
    inside = {"official": "Img/img_align_celeba", "kaggle": "img_align_celeba/img_align_celeba"}
    save_images(home / inside.get(layout, "img_align_celeba"), names)
    faces = pd.DataFrame(
        {
            "image_id": names,
            "Black_Hair": 1 - 2 * CELLS.y,
            "Blond_Hair": 2 * CELLS.y - 1,
            "Male": 2 * CELLS.a - 1,
        }
    )
    partition = pd.DataFrame({"image_id": names, "partition": CELLS.split})[::-1]
    if layout == "subpopbench":
        write(home / "metadata_celeba.csv", CELLS.assign(filename=names))
    elif layout in ("kaggle", "wilds"):
        write(home / "list_attr_celeba.csv", faces)
        write(home / "list_eval_partition.csv", partition)
    else:
        anno, evaluation = ("Anno", "Eval") if layout == "official" else (".", ".")
        rows = faces.to_string(index=False, header=False)
        write(home / anno / "list_attr_celeba.txt", f"{len(names)}\nBlack_Hair Blond_Hair Male \n{rows}\n")
        write(home / evaluation / "list_eval_partition.txt", partition.to_string(index=False, header=False))


def metashift(root, layout="archive"):
    folders = {
        (1, 1): "train/cat/cat(indoor)",
        (0, 0): "train/dog/dog(outdoor)",
        (1, 0): "test/cat/cat(outdoor)",
        (0, 1): "test/dog/dog(indoor)",
    }
    names = [f"MetaShift-Cat-Dog-indoor-outdoor/{folders[y, a]}/{i}.jpg" for i, y, a, _ in CELLS.itertuples()]
    save_images(root / "metashift", names)
    if layout == "subpopbench":
        write(root / "metashift/metadata_metashift.csv", CELLS.assign(filename=[f"/gone/{n}" for n in names]))


def waterbirds_zeta(root):
    species = ["021.Eastern_Towhee", "021.Eastern_Towhee", "144.Common_Tern"]
    names = [f"{species[i % 3]}/{i}.jpg" for i in range(36)]
    cub = root / "CUB_200_2011"
    save_images(cub / "images", names)
    for name in names:
        mask = np.zeros((10, 12), np.uint8)
        mask[3:7, 4:8] = 255
        (root / "segmentations" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask).save((root / "segmentations" / name).with_suffix(".png"))
    write(cub / "images.txt", "".join(f"{i + 1} {name}\n" for i, name in enumerate(names)))
    write(cub / "train_test_split.txt", "".join(f"{i + 1} {int(i < 18)}\n" for i in range(36)))
    for category in ("b/bamboo_forest", "f/forest/broadleaf", "o/ocean", "l/lake/natural"):
        save_images(root / "places/data_256" / category, [f"{i + 1:08}.jpg" for i in range(10)])


def fmow(root):
    times = {0: "2011-02-07T02:48:56.643Z", 1: "2013-10-05T02:27:17Z", 2: "2016-01-01T00:00:00Z"}
    used = pd.DataFrame(
        {
            "split": SPLIT_WORDS,
            "category": CELLS.y.map({0: "airport", 1: "zoo"}),
            "timestamp": CELLS.split.map(times),
            "country_code": CELLS.a.map({0: "JPN", 1: "KEN"}),
        }
    )
    unused = [
        ("seq", "dam", times[2], "JPN"),
        ("train", "dam", times[1], "JPN"),
        ("val", "dam", times[0], "JPN"),
    ]
    other = [("val", "dam", times[1], "XXX"), ("test", "dam", times[2], "ATA")]
    table = pd.DataFrame([*unused, *used.to_numpy().tolist(), *other], columns=used.columns)
    write(root / "fmow_v1.1/rgb_metadata.csv", table)
    write(root / "fmow_v1.1/country_code_mapping.csv", "alpha-3,region\nJPN,Asia\nATA,\nKEN,Africa\n")
    save_images(root / "fmow_v1.1/images", [f"rgb_img_{i}.png" for i in table.index])


def cxr(root):
    names = [f"{i + 1:08}_000.png" for i in CELLS.index]
    save_images(root / "cxr/images_001/images", names)
    findings = CELLS.y.map({0: "No Finding", 1: "Effusion|Pneumothorax"})
    rows = "".join(f"{name},{finding},0,1,2,3\n" for name, finding in zip(names, findings, strict=True))
    header = "Image Index,Finding Labels,Follow-up #,Patient ID,OriginalImage[Width,Height]\n"
    write(root / "cxr/Data_Entry_2017_v2020.csv", header + rows)
    drain = CELLS.a.where((CELLS.y == 1) & (CELLS.split > 0))
    write(
        root / "cxr/metadata.csv",
        pd.DataFrame({"img_filename": names, "split": CELLS.split, "spurious": drain}),
    )


def civilcomments(root):
    texts = ["NA", 'Two\nlines, "quoted"', "", *map(str, CELLS.index[3:])]
    table = pd.DataFrame({"comment_text": texts, "split": SPLIT_WORDS, "toxicity": 0.49 + CELLS.y / 100})
    for i, identity in enumerate(IDENTITIES):
        table[identity] = np.where((CELLS.a == 1) & (CELLS.index // 4 % 8 == i), 0.5, 0.4)
    write(root / "civilcomments_v1.0/all_data_with_identities.csv", table.assign(identity_any=1).to_csv())


def multinli(root):
    labels = CELLS.y.map({0: "contradiction", 1: "entailment"})
    pairs = [{"sentence1": f"p{i}", "sentence2": f"h{i}", "gold_label": label} for i, label in labels.items()]
    pairs.insert(5, {"sentence1": "no", "sentence2": "consensus", "gold_label": "-"})
    for part, lines in (("train", pairs[:30]), ("dev_matched", pairs[30:40]), ("dev_mismatched", pairs[40:])):
        write(root / f"multinli/multinli_1.0/multinli_1.0_{part}.jsonl", "\n".join(map(json.dumps, lines)))
    table = CELLS.rename(columns={"y": "gold_label", "a": "sentence2_has_negation"})
    write(root / "multinli/data/metadata_random.csv", table.to_csv())


def own_data(root):
    table = CELLS.assign(split=SPLIT_WORDS)
    names = [f"photos/{i}.png" for i in CELLS.index]
    save_images(root / "image_table", names)
    write(root / "image_table/labels.csv", table.assign(file=names))
    foldered = [f"{row.split}/{row.a}/{row.y}/{row.Index}.png" for row in table.itertuples()]
    save_images(root / "image_folder", foldered)
    write(root / "feature_table/table.csv", table.assign(width=CELLS.index / 2, height=-CELLS.index))
    write(root / "text_table/table.csv", table.assign(text=[f"text {i}" for i in CELLS.index]))
    np.savez(root / "embeddings.npz", features=np.eye(len(CELLS)), **CELLS.to_dict("series"))


PUBLIC = (waterbirds, celeba, metashift, waterbirds_zeta, fmow, cxr, civilcomments, multinli)
