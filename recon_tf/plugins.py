"""Users' own networks: registering one, and importing the module that does."""

import functools
import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from recon_tf import registry
from recon_tf.methods.trained import ImageModel, KspaceToImage
from recon_tf.startup import import_tensorflow
from recon_tf.training.settings import Settings

_DEFAULTS: dict[str, Any] = {
    "epochs": 30,
    "batch_size": 8,
    "learning_rate": 1e-3,
    "schedule": "decay",
    "perceptual_weight": 0.0,
}
_QUICK = {"epochs": 3, "max_minutes": 4}


def register(name: str, build: Callable[[], Any], *, takes: str = "image", loss: Any = "mae", **settings: Any) -> None:
    """Makes a Keras network a `--model` that trains, resumes, exports and is scored like the built-in ones.

    Args:
        build: Returns a new Keras model, which gives `(slice, row, column, 1)` magnitudes.
        takes: "image" for a model of zero-filled magnitudes of that shape. "kspace" for a model of the list
            `[kspace, mask]`: `(slice, coil, row, column, 2)` real and imaginary parts, and `(slice, 1, row, column)`.
            Either way, each slice is scaled so that its zero-filled image peaks at 1.
        loss: A Keras loss, its name, or a function of `(reference, result)`.
        settings: Defaults for the train command's flags, such as `batch_size=4`.
    """
    import_tensorflow()
    import keras

    from recon_tf.nn import user_networks
    from recon_tf.training import user_learners

    kinds: dict[str, tuple[Any, Any, Any]] = {
        "image": (user_networks.OfImages, user_learners.FromImages, ImageModel),
        "kspace": (user_networks.OfKspace, user_learners.FromKspace, KspaceToImage),
    }
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"cannot register {name!r}: a model's name holds letters, digits, _, - and .")
    if name.lower() in (*registry.MODELS, *registry.CLASSICAL):
        raise InputError(f"cannot register {name!r}, which is a built-in model; choose another name")
    if isinstance(build, keras.Layer) or not callable(build):
        raise InputError(
            f"cannot register {name!r}: give a function that builds the model, since each run makes its own"
        )
    if takes not in kinds:
        raise InputError(f"cannot register {name!r}: takes is {takes!r}; choose from {', '.join(kinds)}")
    Settings(**_DEFAULTS | settings)
    network, learner, method = kinds[takes]
    registry.REGISTERED[name.lower()] = registry.Recipe(
        network=functools.partial(network, name, build),
        learner=functools.partial(learner, keras.losses.get(loss)),
        config={},
        tiny={},
        defaults=_DEFAULTS | settings,
        quick=_QUICK | settings,
        method=method,
        input_peak=1.0,
        real_images=takes == "image",
    )


def _import_file(path: Path) -> None:
    """Runs a file as a module that can import the files beside it."""
    spec: Any = importlib.util.spec_from_file_location(f"sara_vigu_plugin_{path.stem}", path)
    sys.path.append(str(path.resolve().parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def import_plugins(*plugins: str | Path | None) -> None:
    """Imports each Python file, or module by name. Only the user names these: never a run folder or a data file."""
    for plugin in map(str, filter(None, plugins)):
        path, is_file = Path(plugin).expanduser(), plugin.endswith(".py")
        if not (path.is_file() if is_file else all(map(str.isidentifier, plugin.split(".")))):
            raise InputError(f"--plugin {plugin} is neither a .py file that exists nor a module's name")
        import_tensorflow()
        try:
            _import_file(path) if is_file else importlib.import_module(plugin)
        except Exception as error:
            own = path.name if is_file else plugin.rpartition(".")[2] + ".py"
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(own)
            ]
            where = f" at line {lines[-1]}" if lines else ""
            raise InputError(f"--plugin {plugin} failed{where}: {type(error).__name__}: {error}") from error
        if not registry.REGISTERED:
            raise InputError(f"--plugin {plugin} did not call recon_tf.register when it was imported")
