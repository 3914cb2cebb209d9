"""Recordings with their trial tables: readers, the zarr store, sources, simulation and the audit."""
