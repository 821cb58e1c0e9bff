"""A fit on disk. `support/packing.py` describes the file."""

import os
from pathlib import Path

from bkit.core.fit import Fit
from bkit.support import packing

VERSION = 1  # raise it when a saved class changes its name, its fields or their meaning


def save_fit(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write `fit` whole or not at all: a failure leaves any earlier file as it was."""
    if not fit.model.cacheable:
        raise TypeError(
            f"{fit.model!r} cannot be saved: it holds a predictor that is not bkit's own, "
            "and a saved fit holds no code. Save the predictions instead."
        )
    path = Path(path).expanduser()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path.name}: there is no folder {path.parent}")
    packing.write(fit, path, "fit", VERSION)


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Open what `fit.save` wrote. A damaged file is refused, and no code in a file is ever run."""
    fit = packing.read(Path(path).expanduser(), "fit", VERSION)
    if not isinstance(fit, Fit):
        raise ValueError(f"{Path(path).name} is not a fit saved by bkit")
    return fit
