"""The ops that onnxruntime's optimiser, quantiser and GenAI builder write.

They have no standard, so their constraints are those of onnxruntime's kernels. Importing a module
registers its translations.
"""

import sys

from ...discovery import import_all

import_all(sys.modules[__name__])
