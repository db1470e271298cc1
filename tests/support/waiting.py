import time


def wait_for(condition, what="the condition", *, seconds=90):
    """Returns the first true value of `condition`. The limit is only there to end a failure."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
