"""Seeded sweeps over the keys that decide each training tool's memory. A module is one tool."""
