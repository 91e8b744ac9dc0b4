"""Train the runs tables on which forecasts of many groups are judged.

    python tests/trials/trial_many_groups.py data/results [SETTING ...]

Each goes to forecast_SETTING.csv, unless that exists. many_settings.py says which data is needed.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd
from many_settings import SETTINGS

import shiftlens as sl

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[2:] or SETTINGS:
        setting, path = SETTINGS[name], Path(sys.argv[1], f"forecast_{name}.csv")
        if not path.exists():
            sl.write_runs(pd.concat([setting.pilot(), setting.targets()]), path)
            print(path, flush=True)
