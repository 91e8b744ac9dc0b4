"""FMoW as WILDS distributes it: 62 kinds of land use, grouped by region and split by year."""

import numpy as np

from shiftlens.datasets.base import TEST, TRAIN, UNUSED, VALIDATION, Dataset
from shiftlens.datasets.folders import locate
from shiftlens.datasets.images import ImageFiles
from shiftlens.datasets.metadata import coded, read_metadata
from shiftlens.datasets.registry import register_dataset
from shiftlens.datasets.settings import DataSettings

_REGIONS = ("Asia", "Europe", "Africa", "Americas", "Oceania", "Other")
_CATEGORIES = """
    airport airport_hangar airport_terminal amusement_park aquaculture archaeological_site barn
    border_checkpoint burial_site car_dealership construction_site crop_field dam debris_or_rubble
    educational_institution electric_substation factory_or_powerplant fire_station flooded_road fountain
    gas_station golf_course ground_transportation_station helipad hospital impoverished_settlement interchange
    lake_or_pond lighthouse military_facility multi-unit_residential nuclear_powerplant office_building
    oil_or_gas_facility park parking_lot_or_garage place_of_worship police_station port prison race_track
    railway_bridge recreational_facility road_bridge runway shipyard shopping_mall single-unit_residential
    smokestack solar_farm space_facility stadium storage_tank surface_mine swimming_pool toll_booth tower
    tunnel_opening waste_disposal water_treatment_facility wind_farm zoo
"""
_SOURCE = (
    "Unpack https://worksheets.codalab.org/rest/bundles/0xaec91eb7c9d548ebb15e1b5e60f966ab/contents/blob/ "
    "(54 GB) there, as fmow_v1.1/ with rgb_metadata.csv, country_code_mapping.csv and images/."
)


@register_dataset("fmow", fixed_columns=True)
def fmow(settings: DataSettings) -> Dataset:
    path = locate(settings, ["rgb_metadata.csv"], _SOURCE)
    table = read_metadata(path, ["split", "category", "timestamp", "country_code"], dtype=str)
    countries = read_metadata(path.with_name("country_code_mapping.csv"), ["alpha-3", "region"])
    year = table.timestamp.str[:4].astype(float)
    periods = {
        TRAIN: (table.split == "train") & (year < 2013),
        VALIDATION: (table.split == "val") & year.between(2013, 2015),
        TEST: (table.split == "test") & (year >= 2016),
    }
    table["split"] = np.select(list(periods.values()), list(periods), UNUSED)
    table = table[table.split != UNUSED]  # the index keeps the row numbers, which name the images
    region = table.country_code.map(dict(zip(countries["alpha-3"], countries.region, strict=True)))
    categories = tuple(_CATEGORIES.split())
    return Dataset(
        "fmow",
        ImageFiles(path.with_name("images"), [f"rgb_img_{row}.png" for row in table.index]),
        coded(table.category, categories, path),
        coded(region.where(region.isin(_REGIONS), "Other"), _REGIONS, path),
        table.split,
        categories,
        _REGIONS,
        grouping="attribute",
        unscored_groups=(_REGIONS.index("Other"),),
    )
