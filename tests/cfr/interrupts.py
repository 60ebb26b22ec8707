"""Ctrl-C at a chosen point inside a run."""

import signal

from torch.overrides import TorchFunctionMode


class CtrlCAtTorchCall(TorchFunctionMode):
    """Presses Ctrl-C once, at the given call of a torch function, counted from when the run defers it.

    Both traversals and fits call torch all the time.
    """

    def __init__(self, number):
        super().__init__()
        self.left = number

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            self.left -= 1
            if self.left == 0:
                signal.raise_signal(signal.SIGINT)
        return function(*args, **kwargs or {})
