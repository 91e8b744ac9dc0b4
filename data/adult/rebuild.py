"""Rebuild adult.csv.xz from a folder with UCI's adult.data and adult.test, compressed or not."""

import sys
from pathlib import Path

import pandas as pd

COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)

files = [next(Path(sys.argv[1]).glob(f"adult.{part}*")) for part in ("data", "test")]
reading = {"names": COLUMNS.split(), "skipinitialspace": True, "na_values": "?", "comment": "|"}
people = pd.concat([pd.read_csv(file, **reading) for file in files])
people["income"] = people["income"].str.removesuffix(".")
people["race"] = people["race"].where(people["race"].isin(["White", "Black"]), "Other")
people.drop(columns=["fnlwgt", "education"]).to_csv(Path(__file__).with_name("adult.csv.xz"), index=False)
