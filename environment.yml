name: shiftlens
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - hatchling
  # theory, tables, command line
  - numpy
  - scipy
  - numba
  - pandas>=3.0
  - pyarrow>=19.0.1
  - openpyxl
  - pyyaml
  - tqdm
  - filelock
  - cloudpickle
  - threadpoolctl
  - scikit-learn>=1.7
  # app and figures
  - panel>=1.9
  - holoviews
  - plotly
  - jinja2
  # training and notebooks
  - pytorch
  - torchvision
  - timm
  - safetensors
  - pillow>=11.0
  - platformdirs
  - pydantic
  - papermill
  - ipykernel
  - nbconvert
  - pygments
  - joblib
  - jupyterlab
  - jupyter_bokeh
  # text models, clusters
  - transformers
  - sentencepiece
  - distributed
  # checks
  - pytest
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
  - types-pyyaml
