"""Tiny problems side by side: a searchlight's centres, pairs of classes, small ROIs, windows and labellings.

One such fit takes a few microseconds, far less than a call from Python. So each gets a SIMD lane with samples
of its own, and kernels are written as for one problem. No lane's answer depends on another's.
"""
