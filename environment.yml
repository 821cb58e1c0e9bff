# conda env create -f environment.yml && conda activate bkit, then in this folder:
#   python -m bkit lab     or     pytest -n 2
name: bkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.14
  - fastexcel >=0.12
  - filelock >=3.15
  - ipywidgets >=8.1
  - jupyterlab >=4.2
  - matplotlib-base >=3.9
  - nbclient >=0.10
  - nbconvert-core >=7.16
  - numba >=0.61
  - numpy >=2.0
  - platformdirs >=4
  - polars >=1.44,<3
  - pooch >=1.8
  - psutil >=5.9
  - scipy >=1.13
  - threadpoolctl >=3.5
  - tqdm >=4.66
  - webencodings >=0.5.1
  # For a cluster
  - distributed
  # For `pip install --no-deps --no-build-isolation -e .`, which adds the bkit command
  - editables
  - hatchling
  - pip
  # For the tests
  - hypothesis
  - nbval >=0.11
  - pandas
  - pyarrow
  - pytest >=8.4
  - pytest-xdist
  - xlsxwriter
