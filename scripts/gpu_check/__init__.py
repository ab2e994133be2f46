"""Checks trainfit against a real GPU. scripts/gpu-check runs it."""
