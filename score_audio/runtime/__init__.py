"""Devices, downloads, weights, files and the store: what everything else runs on."""
