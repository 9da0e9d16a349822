"""What the imitation reports."""


class KernelError(AssertionError):
    """A kernel does not compile, or did something that a GPU would not forgive."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise KernelError(message)
