# conda env create -f environment.yml && conda activate bkit, then in this folder:
#   python -m bkit lab     or     pytest -n 2
name: bkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11
  - fastexcel >=0.12
  - filelock >=3.15
  - furo >=2024.8.6
  - ipython >=7.34
  - ipywidgets >=7.7.1
  - jinja2 >=3.1
  - jupyter_client >=7.4.9
  - jupyter_core >=5.7
  - jupyterlab >=4.2
  - llvmlite >=0.44
  - matplotlib-base >=3.9
  - myst-parser >=5
  - nbclient >=0.10
  - nbformat >=5.10
  - numba >=0.61.2,<0.69
  - numpy >=2.1.3
  - pillow >=10
  - platformdirs >=4
  - polars >=1.35.2,<3
  - pooch >=1.8
  - psutil >=5.9
  - rapidfuzz >=3.9
  - scipy >=1.14.1
  - sphinx >=8.2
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
  # Not on conda-forge
  - pip:
      - math-core >=0.9,<0.10
      - sphinx-revealjs >=3.2.1
