"""For commands that should answer at once."""

import atexit
import gc


def skip_garbage_collection() -> None:
    """Nearly all that such a command makes lives until its exit, so collecting it is wasted time."""
    gc.disable()
    atexit.register(gc.freeze)
