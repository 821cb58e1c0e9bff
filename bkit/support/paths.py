"""Where the bundled data and the notebooks are: inside a wheel, or beside a checkout's package."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IN_CHECKOUT = not (PACKAGE / "shipped").is_dir()
ROOT = PACKAGE.parent if IN_CHECKOUT else PACKAGE / "shipped"
DATA, NOTEBOOKS, PAGES = ROOT / "data", ROOT / "notebooks", ROOT / "pages"
