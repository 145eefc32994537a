"""Leads editable installs of the working tree to the old side's checkout.

Every Python of the old side imports this at its start, whatever its environment.
"""

import os
import sys


def moved(path: str) -> str:
    """The checkout's counterpart of `path`, if it has one."""
    root = os.path.join(os.path.realpath(os.environ["CROSSKERN_WORKING_TREE"]), "")
    real = os.path.join(os.path.realpath(path), "")
    own = os.path.join(os.environ["CROSSKERN_CHECKOUT"], real[len(root) : -1])
    exists = os.path.exists(own) or os.path.exists(own + ".py")
    return own if real.startswith(root) and exists else path


sys.path.remove(os.path.dirname(__file__))
for place, entry in reversed(list(enumerate(sys.path))):
    # What only the working tree has, such as a built module, is still found.
    if (counterpart := moved(entry)) != entry:
        sys.path.insert(place, counterpart)
# For a flat layout, setuptools has a finder in place of a path.
for name, module in list(sys.modules.items()):
    if name.startswith("__editable___") and hasattr(module, "MAPPING"):
        module.MAPPING.update({key: moved(it) for key, it in module.MAPPING.items()})

# The environment may have a module of this name too.
this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ModuleNotFoundError:
    sys.modules[__name__] = this
