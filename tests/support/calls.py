"""Records which functions run, to prove what a call does and does not use."""

import contextlib
import sys
import threading


@contextlib.contextmanager
def recorded_calls():
    """Yield a set that collects "module.function" for each call, in any thread.

    Python functions and built-in methods are seen. Cython functions may raise no
    profiling event, so the Python functions that lead to them give them away.
    """
    calls = set()

    def record(frame, event, argument):
        if event == "call":
            calls.add(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}")
        elif event == "c_call":
            module = argument.__module__ or type(argument.__self__).__module__
            calls.add(f"{module}.{argument.__name__}")

    before = sys.getprofile(), threading.getprofile()
    threading.setprofile(record)
    sys.setprofile(record)
    try:
        yield calls
    finally:
        sys.setprofile(before[0])
        threading.setprofile(before[1])
