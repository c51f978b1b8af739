"""How each stored package was made. A recipe is a public function that takes a `Store`."""

import inspect

from recipes import decoders, files, gpu, gradients, portable, precisions, tuned
from recipes.store import Store

__all__ = ["RECIPES", "Store"]

RECIPES = {
    name: function
    for module in (decoders, files, gpu, gradients, portable, precisions, tuned)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}
