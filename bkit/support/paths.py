"""Where the bundled data and the notebooks are: inside a wheel, or beside a checkout's package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
IN_CHECKOUT = not (_PACKAGE / "shipped").is_dir()
ROOT = _PACKAGE.parent if IN_CHECKOUT else _PACKAGE / "shipped"
DATA, NOTEBOOKS = ROOT / "data", ROOT / "notebooks"
