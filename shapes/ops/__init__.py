"""The core ops, by family. Importing a module registers its shape rules and NumPy evaluations."""

import sys

from ..discovery import import_all

import_all(sys.modules[__name__])
