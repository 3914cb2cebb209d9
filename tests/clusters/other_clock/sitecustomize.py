"""Loaded into a Python under faketime, whose release 0.9.10 breaks `time.sleep`."""

import select
import time


def _sleep(seconds):
    select.select([], [], [], seconds)


time.sleep = _sleep
