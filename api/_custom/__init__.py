"""`custom_op`, and the types that a shape rule works with."""

from dimfuse._custom.op import CustomOp
from dimfuse._custom.registration import custom_op
from dimfuse.shapes.custom import RuleContext
from dimfuse.shapes.tensor import TensorType

__all__ = ["CustomOp", "RuleContext", "TensorType", "custom_op"]
